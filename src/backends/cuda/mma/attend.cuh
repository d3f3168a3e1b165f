#pragma once

// Attention's two products on mma.sync, for keys and values that lie in shared memory as padded rows of FP16.

#include "backends/cuda/mma/half_mma.cuh"
#include "backends/cuda/mma/query_tile.cuh"

namespace octavo::cuda {

/// Takes in kGroups times 16 keys, each of which is read once for all of a warp's tiles of queries. The
/// addresses are this lane's for ldmatrix.
template <int kGroups, int kTiles, int kValueSize, bool kIsPlain, int kSteps>
OCTAVO_DEVICE void attend_step(QueryTile<kValueSize, kIsPlain> (&tiles)[kTiles],
                               const uint4 (&queries)[kTiles][kSteps], uint32_t keys, uint32_t values,
                               int first_key) {
  constexpr int kKeyBytes = resident_row_bytes(16 * kSteps), kValueBytes = resident_row_bytes(kValueSize);
  float scores[kTiles][8 * kGroups]{};
#pragma unroll
  for (int i = 0; i < kSteps * kGroups; ++i) {
    const int k = i / kGroups, g = i % kGroups;
    const uint4 b = load_matrices(keys + (first_key + 16 * g) * kKeyBytes + 32 * k);
#pragma unroll
    for (int t = 0; t < kTiles; ++t) {
      mma_halves(scores[t] + 8 * g, queries[t][k], b.x, b.y);
      mma_halves(scores[t] + 8 * g + 4, queries[t][k], b.z, b.w);
    }
  }
#pragma unroll
  for (int t = 0; t < kTiles; ++t) tiles[t].rebase(tiles[t].weigh(scores[t], first_key));
#pragma unroll
  for (int g = 0; g < kGroups; ++g) {
    uint4 weights[kTiles];
#pragma unroll
    for (int t = 0; t < kTiles; ++t) weights[t] = pack_weights(scores[t] + 8 * g);
#pragma unroll
    for (int k = 0; k < kValueSize / 16; ++k) {
      const uint4 b = load_transposed_matrices(values + (first_key + 16 * g) * kValueBytes + 32 * k);
#pragma unroll
      for (int t = 0; t < kTiles; ++t) {
        mma_halves(tiles[t].results + 8 * k, weights[t], b.x, b.y);
        mma_halves(tiles[t].results + 8 * k + 4, weights[t], b.z, b.w);
      }
    }
  }
}

/// Takes in the keys from `first` to `end`, which start at the given addresses, kWide times 16 at a time.
template <int kWide, int kTiles, int kValueSize, bool kIsPlain, int kSteps>
OCTAVO_DEVICE void attend(QueryTile<kValueSize, kIsPlain> (&tiles)[kTiles],
                          const uint4 (&queries)[kTiles][kSteps], uint32_t keys, uint32_t values, int first,
                          int end) {
  const int lane = lane_index();
  keys += (lane % 8 + lane / 16 * 8 - first) * resident_row_bytes(16 * kSteps) + lane / 8 % 2 * 16;
  values += (lane % 16 - first) * resident_row_bytes(kValueSize) + lane / 16 * 16;
#pragma unroll 1
  for (; first + 16 * kWide <= end; first += 16 * kWide)
    attend_step<kWide>(tiles, queries, keys, values, first);
#pragma unroll 1
  for (; first < end; first += 16) attend_step<1>(tiles, queries, keys, values, first);
}

}  // namespace octavo::cuda
