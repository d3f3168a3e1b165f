// Attention on mma.sync for heads and values of any length and alignment. The block takes its queries and the
// keys through shared memory a slice of their length at a time, and gives one slice of the results.

#include "backends/cuda/mma/half_mma.cuh"
#include "backends/cuda/mma/query_tile.cuh"
#include "backends/cuda/mma/sliced_attention.h"

namespace octavo::cuda {
namespace {

constexpr int kTokens = kSlicedAttentionTokens, kGroups = kTokens / kAttentionTile, kHeadSlice = 64;

// The first `count` of four elements as FP16, and zeros after them.
template <bool kIsHalf, bool kIsAligned>
OCTAVO_DEVICE uint2 load_quad(const void* data, int64_t at, int count) {
  if constexpr (kIsAligned && kIsHalf) return count > 0 ? static_cast<const uint2*>(data)[at / 4] : uint2{};
  float4 quad{};
  if constexpr (kIsAligned) {
    if (count > 0) quad = static_cast<const float4*>(data)[at / 4];
  } else {
    const auto element = [&](int i) { return i < count ? load_real(data, kIsHalf, at + i) : 0.0f; };
    quad = {element(0), element(1), element(2), element(3)};
  }
  return {pack_halves(quad.x, quad.y), pack_halves(quad.z, quad.w)};
}

// A head's vectors in one operand.
struct Vectors {
  const AttentionArgs::Operand& operand;
  int tokens, size;
};

// What lies past the last token, or past a vector's end, is zero.
template <int kColumns, bool kIsAligned>
OCTAVO_DEVICE void load_slice(const AttentionArgs& args, Head head, Vectors from, int first_token,
                              int first_column, uint8_t* rows) {
  constexpr int kQuads = kColumns / 4, kStride = kSlicedAttentionThreads / kQuads, kInFlight = 4;
  const int column = threadIdx.x % kQuads * 4;
#pragma unroll 1
  for (int top = threadIdx.x / kQuads; top < kTokens; top += kInFlight * kStride) {
    uint2 quads[kInFlight];
    with_flag(args.reads_halves, [&](auto halves) {
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        const int token = first_token + top + i * kStride;
        const int64_t start =
            from.operand.at(head.sequence * from.tokens + min(token, from.tokens - 1), head.index);
        const int count = token < from.tokens ? from.size - first_column - column : 0;
        quads[i] =
            load_quad<halves.value, kIsAligned>(from.operand.data, start + first_column + column, count);
      }
    });
#pragma unroll
    for (int i = 0; i < kInFlight; ++i)
      *reinterpret_cast<uint2*>(rows + (top + i * kStride) * resident_row_bytes(kColumns) + 2 * column) =
          quads[i];
  }
}

// Adds the products of a warp's queries with all the keys, over the first `length` columns of their slices.
OCTAVO_DEVICE void add_scores(float (&scores)[kGroups][8], uint32_t queries, uint32_t keys, int length) {
  constexpr int kRowBytes = resident_row_bytes(kHeadSlice);
  const int lane = lane_index();
  queries += (warp_index() * kAttentionTile + lane % 16) * kRowBytes + lane / 16 * 16;
  keys += (lane % 8 + lane / 16 * 8) * kRowBytes + lane / 8 % 2 * 16;
#pragma unroll
  for (int column = 0; column < kHeadSlice; column += 16) {
    if (column >= length) break;
    const uint4 a = load_matrices(queries + 2 * column);
#pragma unroll
    for (int g = 0; g < kGroups; ++g) {
      const uint4 b = load_matrices(keys + g * kAttentionTile * kRowBytes + 2 * column);
      mma_halves(scores[g], a, b.x, b.y);
      mma_halves(scores[g] + 4, a, b.z, b.w);
    }
  }
}

// Adds the first `width` columns of 16 values, which start at the given address.
template <int kSize>
OCTAVO_DEVICE void add_values(QueryTile<kSize>& tile, uint4 weights, uint32_t values, int width) {
  values += lane_index() % 16 * resident_row_bytes(kSize) + lane_index() / 16 * 16;
#pragma unroll
  for (int column = 0; column < kSize; column += 16) {
    if (column >= width) break;
    const uint4 b = load_transposed_matrices(values + 2 * column);
    mma_halves(tile.results + column / 2, weights, b.x, b.y);
    mma_halves(tile.results + column / 2 + 4, weights, b.z, b.w);
  }
}

// A slice may start at any channel, or any quad if the layer is aligned, so a run is finished in such pieces.
template <bool kIsAligned>
OCTAVO_DEVICE void finish_moved(const ir::EpilogueArgs& epilogue, const Run& run, int distance,
                                const float (&sums)[16]) {
#pragma unroll 1
  for (int i = 0; i < 16 && run.has(i); i += kIsAligned ? 4 : 1) {
    const int channel = run.channel_of(i) + distance;
    if constexpr (kIsAligned) {
      const float quad[]{sums[i], sums[i + 1], sums[i + 2], sums[i + 3]};
      finish_run(epilogue, Run{run.row, channel, run.channels + distance}, quad);
    } else {
      ir::finish_element(epilogue, sums[i], run.row, channel);
    }
  }
}

template <int kValueSlice, bool kIsAligned>
__global__ __launch_bounds__(kSlicedAttentionThreads) void sliced_attention(
    const __grid_constant__ AttentionArgs args) {
  constexpr int kValueBytes = resident_row_bytes(kValueSlice);
  __shared__ __align__(16) uint8_t queries[kTokens * resident_row_bytes(kHeadSlice)];
  __shared__ __align__(16) uint8_t keys[kTokens * resident_row_bytes(kHeadSlice)];
  __shared__ __align__(16) uint8_t values[kTokens * kValueBytes];
  const Head head = Head::of(args, blockIdx.x, gridDim.x);
  const int first_query = head.part * kTokens, first_channel = blockIdx.y * kValueSlice;
  const int width = min(args.value_size - first_channel, kValueSlice);
  QueryTile<kValueSlice> tile(args, head, first_query + warp_index() * kAttentionTile);
  release_next_kernel();
  await_previous_kernel();

#pragma unroll 1
  for (int first = 0; first < args.keys; first += kTokens) {
    float scores[kGroups][8]{};
#pragma unroll 1
    for (int column = 0; column < args.head_size; column += kHeadSlice) {
      __syncthreads();
      if (column == 0)
        load_slice<kValueSlice, kIsAligned>(args, head, {args.value, args.keys, args.value_size}, first,
                                            first_channel, values);
      if (first == 0 || args.head_size > kHeadSlice)
        load_slice<kHeadSlice, kIsAligned>(args, head, {args.query, args.queries, args.head_size},
                                           first_query, column, queries);
      load_slice<kHeadSlice, kIsAligned>(args, head, {args.key, args.keys, args.head_size}, first, column,
                                         keys);
      __syncthreads();
      add_scores(scores, shared_address(queries), shared_address(keys), args.head_size - column);
    }
#pragma unroll
    for (int g = 0; g < kGroups; ++g) {
      const int key = g * kAttentionTile;
      if (first + key >= args.keys) break;
      tile.rebase(tile.weigh(scores[g], first + key));
      add_values(tile, pack_weights(scores[g]), shared_address(values) + key * kValueBytes, width);
    }
  }
  // The tile numbers its channels as if every head were only this slice.
  const int distance = head.index * (args.value_size - width) + first_channel;
  tile.finish(tile.output_row(), width, [&](const Run& run, const float(&sums)[16]) {
    finish_moved<kIsAligned>(args.epilogue, run, distance, sums);
  });
}

}  // namespace

KernelEntry<AttentionArgs> sliced_attention_kernel(int value_slice, bool is_aligned) {
  if (value_slice == 64) return is_aligned ? sliced_attention<64, true> : sliced_attention<64, false>;
  return is_aligned ? sliced_attention<128, true> : sliced_attention<128, false>;
}

}  // namespace octavo::cuda
