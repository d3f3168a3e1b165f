#!/bin/bash
# run.sh SECONDS [TARGET...]: fuzzes each target, or all, under ASan and UBSan. Run `make test` first.
# The corpora and any findings stay in build-fuzz. It needs Debian's clang-19, llvm-19, libclang-rt-19-dev and
# libomp-19-dev.
set -euo pipefail
cd "$(dirname "$0")/.."

seconds=${1:?give the seconds for each target}
shift
build=build-fuzz
CXX=clang++-19 cmake -S . -B $build -G Ninja --log-level=WARNING -DOCTAVO_FUZZ=ON -DOCTAVO_SANITIZE=ON \
  -DOCTAVO_TESTS=OFF -DCMAKE_BUILD_TYPE=Debug -DCMAKE_CXX_FLAGS_DEBUG="${FLAGS:--O1 -g1}"
ninja -C $build -j "${JOBS:-$(nproc)}" octavo_fuzz
"${PYTHON:-.venv/bin/python}" fuzz/seeds.py build/octavo $build/corpus

(($#)) || set -- $(ls $build/corpus)
for target in "$@"; do
  OCTAVO_FUZZ_TARGET=$target $build/octavo_fuzz "$build/corpus/$target" -artifact_prefix="$build/$target-" \
    -max_total_time="$seconds" -timeout=20 -verbosity=0 -print_funcs=0 -print_final_stats=1
done
