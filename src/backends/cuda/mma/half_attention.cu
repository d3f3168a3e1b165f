// Attention on mma.sync. The block holds a head's keys and values as FP16 in shared memory, all at once if
// they fit.

#include <type_traits>

#include "backends/cuda/mma/attend.cuh"

namespace octavo::cuda {
namespace {

OCTAVO_DEVICE uint2 as_halves(const uint2& quad) { return quad; }
OCTAVO_DEVICE uint2 as_halves(const float4& quad) {
  return {pack_halves(quad.x, quad.y), pack_halves(quad.z, quad.w)};
}

// Brings the keys and values from `first` to `end` into shared memory, with zeros up to a whole tile. It
// takes as many columns as a value has.
template <int kSize, class Quad>
OCTAVO_DEVICE void make_resident(const AttentionArgs& args, Head head, int first, int end, int first_column,
                                 uint8_t* keys, uint8_t* values) {
  constexpr int kQuads = padded_value(kSize) / 4, kInFlight = 4;
  const int column = first_column + threadIdx.x % kQuads * 4, stride = blockDim.x / kQuads;
  const int rows = (end - first + kAttentionTile - 1) / kAttentionTile * kAttentionTile;
#pragma unroll 1
  for (int top = threadIdx.x / kQuads; top < rows; top += kInFlight * stride) {
    const Quad* sources[2 * kInFlight];
    Quad quads[2 * kInFlight];
#pragma unroll
    for (int i = 0; i < 2 * kInFlight; ++i) {
      const int token = head.sequence * args.keys + min(first + top + i / 2 * stride, end - 1);
      const AttentionArgs::Operand& operand = i % 2 ? args.value : args.key;
      sources[i] = static_cast<const Quad*>(operand.data) + (operand.at(token, head.index) + column) / 4;
    }
#pragma unroll
    for (int i = 0; i < 2 * kInFlight; ++i) {
      const bool exists =
          first + top + i / 2 * stride < end && column < (i % 2 ? args.value_size : args.head_size);
      quads[i] = exists ? __ldcg(sources[i]) : Quad{};
    }
#pragma unroll
    for (int i = 0; i < 2 * kInFlight; ++i) {
      const int row = top + i / 2 * stride;
      const int size = i % 2 ? padded_value(kSize) : kSize;
      auto* target =
          reinterpret_cast<uint2*>((i % 2 ? values : keys) + row * resident_row_bytes(size) + 2 * column);
      if (row < rows && column < size) *target = as_halves(quads[i]);
    }
  }
}

template <int kSize>
__global__ __launch_bounds__(32 * kMostAttentionWarps,
                             kSize > 64 ? 1
                                        : 2) void half_attention(const __grid_constant__ AttentionArgs args) {
  extern __shared__ __align__(16) uint8_t resident[];
  uint8_t *keys = resident, *values = resident + args.resident_keys * resident_row_bytes(kSize);
  const Head head = Head::of(args, blockIdx.x, gridDim.x);
  release_next_kernel();
  await_previous_kernel();

#pragma unroll 1
  for (int round = 0; round < args.rounds; ++round) {
    const int first_query =
        ((head.part * args.rounds + round) * (blockDim.x / 32) + warp_index()) * kAttentionTile;
    QueryTile<padded_value(kSize)> tiles[]{{args, head, first_query}}, &tile = tiles[0];
    const int row = tile.output_row();
    uint4 queries[1][kSize / 16];
    with_flag(args.reads_halves, [&](auto halves) {
      tile.template load_queries<std::conditional_t<halves.value, uint32_t, float2>>(queries[0],
                                                                                     args.head_size);
    });
#pragma unroll 1
    for (int first = 0; first < args.keys; first += args.resident_keys) {
      const int end = min(first + args.resident_keys, args.keys);
      if (round == 0 || args.resident_keys < args.keys) {
        if (round > 0 || first > 0) __syncthreads();
        with_flag(args.reads_halves, [&](auto halves) {
#pragma unroll 1
          for (int column = 0; column < kSize; column += padded_value(kSize))
            make_resident<kSize, std::conditional_t<halves.value, uint2, float4>>(args, head, first, end,
                                                                                  column, keys, values);
        });
        __syncthreads();
      }
      if (tile.has_queries())
        attend<(kSize > 64 ? 2 : 3)>(tiles, queries, shared_address(keys), shared_address(values), first,
                                     end);
    }
    if (tile.has_queries())
      tile.finish(row, args.value_size,
                  [&](const Run& run, const float(&sums)[16]) { finish_run(args.epilogue, run, sums); });
  }
}

}  // namespace

KernelEntry<AttentionArgs> half_attention_kernel(int padded_head) {
  if (padded_head <= 64) return padded_head == 32 ? half_attention<32> : half_attention<64>;
  return padded_head == 128 ? half_attention<128> : half_attention<kLargestHalfHead>;
}

}  // namespace octavo::cuda
