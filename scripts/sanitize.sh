#!/bin/bash
# sanitize.sh [--all] [FOLDER...]: runs the tests of the given folders, or those up to the C API, under ASan and UBSan.
#
# The instruction sets share one source, so the back ends' tests run on AVX2 or Arm's alone, and on fewer random
# graphs. The reference back end runs in each of them. --all runs every one.
#
# sanitize.sh --threads: runs the tests in which threads share an engine, under ThreadSanitizer.
set -euo pipefail
cd "$(dirname "$0")/.."
jobs=${JOBS:-$(nproc)}

# Each instruction set takes minutes to compile with a sanitizer, so only the one that runs gets it.
routines='.*'
if [[ ${1:-} != --all ]] && grep -qw avx2 /proc/cpuinfo; then
  routines=kAvx2
  export OCTAVO_CPU_ISA=avx2
fi

# Most code takes longer to optimise than to run unoptimised. The back ends' hot loops ask for their own level.
configure() {
  make configure BUILD="$1" \
    CMAKE_FLAGS="-DOCTAVO_SANITIZE=$2 -DOCTAVO_CUDA=OFF -DCMAKE_BUILD_TYPE=Debug -DCMAKE_CXX_FLAGS_DEBUG=-g1 \
      -DOCTAVO_SANITIZED_ROUTINES='$routines'"
}

if [[ ${1:-} == --threads ]]; then
  configure build-threads thread
  ninja -C build-threads -j "$jobs" test_base test_engine
  export TSAN_OPTIONS=halt_on_error=1
  build-threads/test_base --gtest_filter='*Threads*'
  # ThreadSanitizer cannot see into OpenMP, on which oneDNN runs, so each call has one thread.
  OMP_NUM_THREADS=1 exec build-threads/test_engine --gtest_filter='*Threads*'
fi

# Sanitizers add symbols to every unit, so those of the instruction sets are checked in the ordinary build only.
excluded=SharesNoCode
if [[ ${1:-} == --all ]]; then
  shift
else
  excluded+='|^backends\..*/(reference|cuda|cpu_(portable|avx_vnni|avx512_vnni|amx))'
  export OCTAVO_TEST_SEEDS=${OCTAVO_TEST_SEEDS:-40}
fi
(($#)) || set -- base tensor graph data ops onnx passes runtime compiler autodiff backends engine capi
folders=()
for folder in "$@"; do
  if [[ -f tests/$folder/CMakeLists.txt ]]; then folders+=("$folder"); fi
done
build=build-sanitize

configure $build ON
ninja -C $build -j "$jobs" "${folders[@]/#/test_}"
OMP_WAIT_POLICY=passive UBSAN_OPTIONS=print_stacktrace=1 ctest --test-dir $build -j "$jobs" --output-on-failure --no-tests=error \
  -E "$excluded" -L "^($(IFS='|'; echo "${folders[*]}"))\$"
