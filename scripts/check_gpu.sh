#!/bin/bash
# check_gpu.sh [FOLDER]: checks every tactic that this machine's GPU is offered against the reference, and prints
# their times beside their floors. FOLDER holds the programs, and by default is this script's own.
set -euo pipefail
programs=${1:-$(dirname "$(readlink -f "$0")")}

echo "=== The tensor cores' peak"
"$programs/bench_mma_peak"

echo "=== Every tactic against the reference"
# Most of the time goes on compiling and on the reference, so several processes share the GPU.
shards=$((($(nproc) + 1) / 2))
logs=$(mktemp -d)
trap 'rm -rf "$logs"' EXIT
pids=()
for ((shard = 0; shard < shards; ++shard)); do
  GTEST_TOTAL_SHARDS=$shards GTEST_SHARD_INDEX=$shard "$programs/test_backends" --gtest_brief=1 \
    --gtest_filter='*cuda*' > "$logs/$shard" 2>&1 &
  pids+=($!)
done
failed=0
for pid in "${pids[@]}"; do wait "$pid" || failed=1; done
cat "$logs"/*
if ((failed)); then
  echo "A tactic is wrong on this GPU. Please report the lines above."
  exit 1
fi

echo "=== Times and floors"
"$programs/bench_gpu_layers" resnet50:1 resnet50:8 vit-products:8 large-layers:8
echo "Every tactic agrees with the reference."
