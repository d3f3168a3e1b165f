#!/bin/bash
# Builds the CPU back end against oneDNN 3, from conda-forge, and runs the tests of training's
# convolutions. Debian 12 has oneDNN 2, whose interface differs.
set -euo pipefail
cd "$(dirname "$0")/.."

build=build-onednn3
library=$PWD/$build/onednn
jobs=${JOBS:-$(nproc)}

if [[ ! -e $library/lib/libdnnl.so ]]; then
  echo "Installing with micromamba: onednn, in $library"
  micromamba create --quiet --yes --prefix "$library" --channel conda-forge 'onednn=3.*=omp*'
fi
# The library needs the C++ runtime that came with it.
make configure BUILD=$build CMAKE_FLAGS="-DOCTAVO_CUDA=OFF -DOCTAVO_WERROR=ON \
  -DCMAKE_EXE_LINKER_FLAGS=-L$library/lib -DCMAKE_BUILD_RPATH=$library/lib \
  -DOCTAVO_DNNL_INCLUDE=$library/include -DOCTAVO_DNNL=$library/lib/libdnnl.so"
ninja -C $build -j "$jobs" test_backends test_autodiff
ctest --test-dir $build -j "$jobs" --output-on-failure --no-tests=error \
  -R '^(autodiff\.|backends\.(CpuBackend|.*(Float|RandomGraphs).*/cpu_portable))'
