#pragma once

// Non-maximum suppression by one block of kRound threads, which takes its candidates in rounds. It finds the
// best few hundred that are left by bisection, sorts them, holds them against those kept in earlier rounds,
// and then keeps them one by one. Most pictures have all their detections after a round or two, so the other
// candidates are never sorted.

#include "backends/cuda/kernels/ptx.cuh"
#include "backends/cuda/nodes/selection.h"

namespace octavo::cuda {

inline constexpr int kRoundWarps = kRound / 32;

OCTAVO_DEVICE int sum_of_block(int own) {
  __shared__ int of_warp[kRoundWarps];
  for (int distance = 16; distance > 0; distance /= 2) own += __shfl_xor_sync(~0u, own, distance);
  __syncthreads();
  if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = own;
  __syncthreads();
  int sum = 0;
  for (const int part : of_warp) sum += part;
  return sum;
}

/// Candidates' keys, the best least, which all the threads of a block read together.
struct Keys {
  /// How many are in [low, high).
  OCTAVO_DEVICE int count_between(uint64_t low, uint64_t high) const {
    int sum = 0;
    for (int i = threadIdx.x; i < count; i += kRound) sum += keys[i] >= low && keys[i] < high;
    return sum_of_block(sum);
  }

  /// An end such that at least half a round, and at most a whole one, is in [low, end). No two keys are
  /// equal, so there is one if more than a round is left.
  OCTAVO_DEVICE uint64_t end_of_round(uint64_t low) const {
    for (uint64_t too_low = low, too_high = UINT64_MAX;;) {
      const uint64_t middle = too_low + (too_high - too_low) / 2;
      const int found = count_between(low, middle);
      if (found >= kRound / 2 && found <= kRound) return middle;
      (found > kRound ? too_high : too_low) = middle;
    }
  }

  /// Gives those in [low, high) to the first threads in order, and returns their number.
  OCTAVO_DEVICE int deal(uint64_t low, uint64_t high, uint64_t& own) const {
    __shared__ uint64_t found[kRound], sorted[kRound];
    __shared__ int size;
    if (threadIdx.x == 0) size = 0;
    __syncthreads();
    for (int i = threadIdx.x; i < count; i += kRound) {
      if (keys[i] >= low && keys[i] < high) found[atomicAdd(&size, 1)] = keys[i];
    }
    __syncthreads();
    const int dealt = size;
    if (threadIdx.x < dealt) {
      const uint64_t key = found[threadIdx.x];
      int rank = 0;
      for (int i = 0; i < dealt; ++i) rank += found[i] < key;
      sorted[rank] = key;
    }
    __syncthreads();
    own = threadIdx.x < dealt ? sorted[threadIdx.x] : 0;
    return dealt;
  }

  const uint64_t* keys;
  int count;
};

/// The first thread that is, or -1. Calls alternate their `turn`, which saves a second barrier.
OCTAVO_DEVICE int first_thread_that(bool is, int turn) {
  __shared__ unsigned lanes_of[2][kRoundWarps];
  const int lane = threadIdx.x % 32;
  const unsigned own_lanes = __ballot_sync(~0u, is);
  if (lane == 0) lanes_of[turn][threadIdx.x / 32] = own_lanes;
  __syncthreads();
  const int warp = __ffs(__ballot_sync(~0u, lane < kRoundWarps && lanes_of[turn][lane] != 0)) - 1;
  return warp < 0 ? -1 : warp * 32 + __ffs(lanes_of[turn][warp]) - 1;
}

}  // namespace octavo::cuda
