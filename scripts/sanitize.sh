#!/bin/bash
# sanitize.sh [FOLDER...]: runs the tests of the given folders, or the core ones, under ASan and UBSan.
set -euo pipefail
cd "$(dirname "$0")/.."

(($#)) || set -- base tensor graph data ops onnx passes runtime compiler
folders=()
for folder in "$@"; do
  if [[ -f tests/$folder/CMakeLists.txt ]]; then folders+=("$folder"); fi
done
build=build-sanitize
jobs=${JOBS:-$(nproc)}

# These tests are small, so compiling them takes longer than running them unoptimised.
make configure BUILD=$build \
  CMAKE_FLAGS="-DOCTAVO_SANITIZE=ON -DOCTAVO_CUDA=OFF -DCMAKE_BUILD_TYPE=Debug -DCMAKE_CXX_FLAGS_DEBUG=-g1"
ninja -C $build -j "$jobs" "${folders[@]/#/test_}"
OMP_WAIT_POLICY=passive UBSAN_OPTIONS=print_stacktrace=1 ctest --test-dir $build -j "$jobs" --output-on-failure --no-tests=error \
  -L "^($(IFS='|'; echo "${folders[*]}"))\$"
