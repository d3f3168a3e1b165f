// Attention with an online softmax: a warp keeps 16 queries, their scores for a few keys, and their results
// in registers. The block rounds a head's keys and values to FP16 in shared memory, once if they all fit.
//
// In a tile of 8 columns, a thread's sum 2 * half + e is row lane / 4 + 8 * half and column 2 * (lane % 4) +
// e.

#include "backends/cuda/kernels/attention.h"
#include "backends/cuda/kernels/half_mma.cuh"
#include "backends/cuda/kernels/run.cuh"

namespace octavo::cuda {
namespace {

struct Head {
  /// Across sequences.
  int number;
  int sequence, index;
};

template <int kSize>
class QueryTile {
 public:
  // A tile that overhangs repeats the last query.
  OCTAVO_DEVICE QueryTile(const AttentionArgs& args, Head head, int first)
      : args_(args), head_(head), first_(first) {
    const float *upper = args.query.at(token(0), head.index), *lower = args.query.at(token(1), head.index);
    const auto pair = [&](const float* row, int column) {
      const float2 two = column < args.head_size ? *reinterpret_cast<const float2*>(row + column) : float2{};
      return pack_halves(two.x, two.y);
    };
#pragma unroll
    for (int k = 0; k < kSteps; ++k) {
      const int column = 16 * k + lane_index() % 4 * 2;
      queries_[k] = {pair(upper, column), pair(lower, column), pair(upper, column + 8),
                     pair(lower, column + 8)};
    }
  }

  // Takes in the keys from `first` to `end`, which start at the given addresses in shared memory.
  OCTAVO_DEVICE void attend(uint32_t keys, uint32_t values, int first, int end) {
    constexpr int kWide = kSize > 64 ? 2 : 3;
    const int lane = lane_index();
    keys += (lane % 8 + lane / 16 * 8 - first) * kRowBytes + lane / 8 % 2 * 16;
    values += (lane % 16 - first) * kRowBytes + lane / 16 * 16;
#pragma unroll 1
    for (; first + 16 * kWide <= end; first += 16 * kWide)
      step<kWide>(keys + first * kRowBytes, values + first * kRowBytes, first);
#pragma unroll 1
    for (; first < end; first += 16) step<1>(keys + first * kRowBytes, values + first * kRowBytes, first);
  }

  // Pairs of lanes trade halves, so that each has quads of one row. The results move down through the
  // registers, so that the kernel holds one copy of the epilogue's code.
  OCTAVO_DEVICE void finish() {
    const int half = lane_index() % 2;
    const float upper = across_row(totals_[0], Sum()), lower = across_row(totals_[1], Sum()),
                total = half ? lower : upper;
    const float factor = total == 0 ? 0 : 1 / total;
    const int start = head_.index * args_.head_size;
    Run run{static_cast<int>(args_.output_rows[token(half)]), start + lane_index() % 4 / 2 * 4,
            start + args_.head_size, 8};
#pragma unroll 1
    for (int column = 0; column < args_.head_size; column += 32, run.channel += 32) {
      float values[16];
#pragma unroll
      for (int i = 0; i < 16; i += 4) {
#pragma unroll
        for (int e = 0; e < 2; ++e) {
          const float given = __shfl_xor_sync(~0u, half ? results_[i + e] : results_[i + 2 + e], 1);
          values[i + e] = (half ? given : results_[i + e]) * factor;
          values[i + 2 + e] = (half ? results_[i + 2 + e] : given) * factor;
        }
      }
      if (row(half) < args_.queries && run.has(0)) finish_run(args_.epilogue, run, values);
#pragma unroll
      for (int i = 16; i < kSize / 2; ++i) results_[i - 16] = results_[i];
    }
  }

 private:
  static constexpr int kSteps = kSize / 16, kRowBytes = resident_row_bytes(kSize);

  struct Sum {
    OCTAVO_DEVICE float operator()(float a, float b) const { return a + b; }
  };

  template <class Join>
  static OCTAVO_DEVICE float across_row(float value, Join join) {
    value = join(value, __shfl_xor_sync(~0u, value, 1));
    return join(value, __shfl_xor_sync(~0u, value, 2));
  }

  OCTAVO_DEVICE int row(int half) const { return first_ + lane_index() / 4 + 8 * half; }
  OCTAVO_DEVICE int query(int half) const { return min(row(half), args_.queries - 1); }
  OCTAVO_DEVICE int token(int half) const { return head_.sequence * args_.queries + query(half); }

  // Only a step of one group may overhang the keys.
  template <int kGroups>
  OCTAVO_DEVICE void step(uint32_t keys, uint32_t values, int first_key) {
    float scores[8 * kGroups]{};
#pragma unroll
    for (int k = 0; k < kSteps; ++k) {
#pragma unroll
      for (int g = 0; g < kGroups; ++g) {
        const uint4 b = load_matrices(keys + 16 * g * kRowBytes + 32 * k);
        mma_halves(scores + 8 * g, queries_[k], b.x, b.y);
        mma_halves(scores + 8 * g + 4, queries_[k], b.z, b.w);
      }
    }
    scale_and_mask(scores, first_key + lane_index() % 4 * 2);
    weigh(scores);
#pragma unroll
    for (int g = 0; g < kGroups; ++g) {
      const float* p = scores + 8 * g;
      const uint4 weights{pack_halves(p[0], p[1]), pack_halves(p[2], p[3]), pack_halves(p[4], p[5]),
                          pack_halves(p[6], p[7])};
#pragma unroll
      for (int k = 0; k < kSteps; ++k) {
        const uint4 b = load_transposed_matrices(values + 16 * g * kRowBytes + 32 * k);
        mma_halves(results_ + 8 * k, weights, b.x, b.y);
        mma_halves(results_ + 8 * k + 4, weights, b.z, b.w);
      }
    }
  }

  template <int kCount>
  OCTAVO_DEVICE void scale_and_mask(float (&scores)[kCount], int first_key) const {
    const auto key_of = [&](int i) { return first_key + i / 4 * 8 + i % 2; };
    const auto exists = [&](int i) { return kCount > 8 || key_of(i) < args_.keys; };
#pragma unroll
    for (int i = 0; i < kCount; ++i) scores[i] = exists(i) ? scores[i] * args_.scale : -INFINITY;
#pragma unroll 1
    for (int m = 0; m < args_.mask_count; ++m) {
      const float* rows[]{args_.masks[m].at(head_.number, query(0)),
                          args_.masks[m].at(head_.number, query(1))};
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        if (exists(i)) scores[i] += rows[i / 2 % 2][key_of(i)];
      }
    }
  }

  // Turns scores into weights relative to the largest score so far, and moves earlier sums to that base.
  template <int kCount>
  OCTAVO_DEVICE void weigh(float (&scores)[kCount]) {
    constexpr float kLog2E = 1.44269504f;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float top = tops_[half];
#pragma unroll
      for (int i = 2 * half; i < kCount; i += 4) top = fmaxf(top, fmaxf(scores[i], scores[i + 1]));
      top = across_row(top, [](float a, float b) { return fmaxf(a, b); });
      const float shrink = fast_exp2((tops_[half] - top) * kLog2E);
      tops_[half] = top;
      totals_[half] *= shrink;
#pragma unroll
      for (int i = 2 * half; i < kSize / 2; i += 4) results_[i] *= shrink, results_[i + 1] *= shrink;
#pragma unroll
      for (int i = 0; i < kCount / 2; ++i) {
        float& score = scores[i / 2 * 4 + 2 * half + i % 2];
        score = fast_exp2((score - top) * kLog2E);
        totals_[half] += score;
      }
    }
  }

  const AttentionArgs& args_;
  Head head_;
  int first_;
  uint4 queries_[kSteps];
  float results_[kSize / 2]{};
  // The lowest finite float, so that no infinity is ever taken from another.
  float tops_[2]{-0x1.fffffep127f, -0x1.fffffep127f};
  float totals_[2]{};
};

// Rounds the keys and values from `first` to `end` into shared memory, with zeros up to a whole tile.
template <int kSize>
OCTAVO_DEVICE void make_resident(const AttentionArgs& args, Head head, int first, int end, uint8_t* keys,
                                 uint8_t* values) {
  constexpr int kQuads = kSize / 4, kInFlight = 4;
  const int column = threadIdx.x % kQuads * 4, stride = blockDim.x / kQuads;
  const int rows = (end - first + kAttentionTile - 1) / kAttentionTile * kAttentionTile;
#pragma unroll 1
  for (int top = threadIdx.x / kQuads; top < rows; top += kInFlight * stride) {
    const float* sources[2 * kInFlight];
    float4 quads[2 * kInFlight];
#pragma unroll
    for (int i = 0; i < 2 * kInFlight; ++i) {
      const int token = head.sequence * args.keys + min(first + top + i / 2 * stride, end - 1);
      sources[i] = (i % 2 ? args.value : args.key).at(token, head.index) + column;
    }
#pragma unroll
    for (int i = 0; i < 2 * kInFlight; ++i) {
      const bool exists = first + top + i / 2 * stride < end && column < args.head_size;
      quads[i] = exists ? __ldcg(reinterpret_cast<const float4*>(sources[i])) : float4{};
    }
#pragma unroll
    for (int i = 0; i < 2 * kInFlight; ++i) {
      const int row = top + i / 2 * stride;
      auto* target =
          reinterpret_cast<uint2*>((i % 2 ? values : keys) + row * resident_row_bytes(kSize) + 2 * column);
      if (row < rows) *target = {pack_halves(quads[i].x, quads[i].y), pack_halves(quads[i].z, quads[i].w)};
    }
  }
}

template <int kSize>
__global__ __launch_bounds__(32 * kMostAttentionWarps,
                             kSize > 64 ? 1
                                        : 2) void half_attention(const __grid_constant__ AttentionArgs args) {
  extern __shared__ __align__(16) uint8_t resident[];
  uint8_t *keys = resident, *values = resident + args.resident_keys * resident_row_bytes(kSize);
  const auto [number, part] = args.parts.divide(args.backwards ? gridDim.x - 1 - blockIdx.x : blockIdx.x);
  const auto [sequence, index] = args.heads.divide(number);
  const Head head{number, sequence, index};
  release_next_kernel();
  await_previous_kernel();

#pragma unroll 1
  for (int round = 0; round < args.rounds; ++round) {
    const int first_query =
        ((part * args.rounds + round) * (blockDim.x / 32) + warp_index()) * kAttentionTile;
    const bool has_queries = first_query < args.queries;
    QueryTile<kSize> tile(args, head, first_query);
#pragma unroll 1
    for (int first = 0; first < args.keys; first += args.resident_keys) {
      const int end = min(first + args.resident_keys, args.keys);
      if (round == 0 || args.resident_keys < args.keys) {
        if (round > 0 || first > 0) __syncthreads();
        make_resident<kSize>(args, head, first, end, keys, values);
        __syncthreads();
      }
      if (has_queries) tile.attend(shared_address(keys), shared_address(values), first, end);
    }
    if (has_queries) tile.finish();
  }
}

}  // namespace

KernelEntry<AttentionArgs> half_attention_kernel(int head_size) {
  if (padded_head(head_size) == 32) return half_attention<32>;
  return padded_head(head_size) == 64 ? half_attention<64> : half_attention<kLargestHalfHead>;
}

}  // namespace octavo::cuda
