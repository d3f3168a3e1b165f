// Attention on Hopper. The copy engine brings a head's keys and values to shared memory, and each warpgroup
// starts on 64 queries as soon as the first have landed. Four warpgroups share a multiprocessor, so that
// one's softmax overlaps another's products and a third's loads.

#include "backends/cuda/hopper/async.cuh"
#include "backends/cuda/hopper/wgmma.cuh"
#include "backends/cuda/hopper/wgmma_attention.h"
#include "backends/cuda/kernels/query_tile.cuh"

namespace octavo::cuda {
namespace {

using Tile = QueryTile<kWgmmaHeadSize>;
constexpr int kTokenBytes = 2 * kWgmmaHeadSize;

struct ResidentHead {
  uint32_t keys, values;
  /// One for each step of keys.
  Barrier landed;
};

// Called by one warp, whose lanes each ask for some of the boxes.
OCTAVO_DEVICE void load_head(const WgmmaAttentionArgs& args, Head head, const ResidentHead& resident) {
  const int keys = args.layer.resident_keys;
  for (int step = lane_index(); step < args.steps(); step += 32)
    resident.landed[step].arrive_expecting(2 * kTokenBytes *
                                           min(kWgmmaAttentionTile, keys - step * kWgmmaAttentionTile));
  __syncwarp();
  for (int first = lane_index() / 2 * kAttentionTile; first < keys; first += 16 * kAttentionTile) {
    const bool is_value = lane_index() % 2;
    load_tokens((is_value ? resident.values : resident.keys) + first * kTokenBytes,
                is_value ? args.values : args.keys, first, head.index, head.sequence,
                resident.landed[first / kWgmmaAttentionTile]);
  }
}

template <int kKeys>
OCTAVO_DEVICE void attend(Tile& tile, const uint4 (&queries)[Tile::kSteps], const ResidentHead& resident,
                          int first_key) {
  const SharedMatrix keys = SharedMatrix::at(resident.keys + first_key * kTokenBytes),
                     values = SharedMatrix::at(resident.values + first_key * kTokenBytes);
  float scores[kKeys / 2];
  resident.landed[first_key / kWgmmaAttentionTile].wait(0);
  begin_products();
#pragma unroll
  for (int k = 0; k < Tile::kSteps; ++k) wgmma_halves<kKeys, false>(scores, queries[k], keys + 32 * k, k > 0);
  commit_products();
  await_products<0>();
  pin(scores);

  // A warp with no queries must still take part in the products.
  if (tile.has_queries()) tile.weigh(scores, first_key);
  uint4 weights[kKeys / 16];
#pragma unroll
  for (int k = 0; k < kKeys / 16; ++k) weights[k] = pack_weights(scores + 8 * k);
  pin(tile.results);
  begin_products();
#pragma unroll
  for (int k = 0; k < kKeys / 16; ++k)
    wgmma_halves<kWgmmaHeadSize, true>(tile.results, weights[k], values + 16 * k * kTokenBytes, true);
  commit_products();
  await_products<0>();
  pin(tile.results);
}

__global__ __launch_bounds__(128 * kMostAttentionGroups,
                             1) void wgmma_attention(const __grid_constant__ WgmmaAttentionArgs args) {
  extern __shared__ __align__(1024) uint8_t shared[];
  const AttentionArgs& layer = args.layer;
  const uint32_t start = shared_address(shared);
  const ResidentHead resident{start, start + args.operand_bytes(), {start + 2 * args.operand_bytes()}};
  const Head head = Head::of_block(layer);
  const int warp = warp_index();
  if (threadIdx.x < args.steps()) resident.landed[threadIdx.x].initialize(1);
  if (threadIdx.x / 2 == 16) prefetch_map(threadIdx.x % 2 ? args.values : args.keys);
  publish_barriers();
  __syncthreads();
  release_next_kernel();
  await_previous_kernel();
  if (warp == 0) load_head(args, head, resident);
  __syncwarp();

  // The warp that gets a last tile's few queries changes from block to block: each has its own scheduler.
  const auto first_query = [&](int round) {
    return ((head.part * layer.rounds + round) * (blockDim.x / 128) + warp / 4) * kWgmmaAttentionTile;
  };
  const int within_tile = (warp + head.number) % 4 * kAttentionTile;
  uint4 queries[Tile::kSteps];
  const auto load_queries = [&](int round) {
    Tile(layer, head, first_query(round) + within_tile).load_queries<uint32_t>(queries, kWgmmaHeadSize);
  };
  load_queries(0);
#pragma unroll 1
  for (int round = 0; round < layer.rounds && first_query(round) < layer.queries; ++round) {
    Tile tile(layer, head, first_query(round) + within_tile);
    int first = 0;
#pragma unroll 1
    for (; first + kWgmmaAttentionTile <= layer.keys; first += kWgmmaAttentionTile)
      attend<kWgmmaAttentionTile>(tile, queries, resident, first);
#pragma unroll 1
    for (; first < layer.keys; first += kAttentionTile)
      attend<kAttentionTile>(tile, queries, resident, first);
    if (round + 1 < layer.rounds) load_queries(round + 1);
    if (tile.has_queries()) tile.finish(kWgmmaHeadSize);
  }
}

}  // namespace

KernelEntry<WgmmaAttentionArgs> wgmma_attention_kernel() { return wgmma_attention; }

}  // namespace octavo::cuda
