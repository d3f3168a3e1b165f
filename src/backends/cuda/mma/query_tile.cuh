#pragma once

// The part of attention that lies between its two products: a warp keeps 16 queries, an online softmax, and
// their results in registers. mma.sync and wgmma lay them out alike: in a tile of 8 columns, a thread's sum
// 2 * half + e is row lane / 4 + 8 * half and column 2 * (lane % 4) + e.

#include "backends/cuda/epilogue/run.cuh"
#include "backends/cuda/kernels/attention.h"

namespace octavo::cuda {

struct Head {
  /// Across sequences.
  int number;
  int sequence, index;
  /// Which of the blocks that share the head's queries this one is.
  int part;

  static OCTAVO_DEVICE Head of(const AttentionArgs& args, int item, int items) {
    const auto [number, part] = args.parts.divide(args.backwards ? items - 1 - item : item);
    const auto [sequence, index] = args.heads.divide(number);
    return {number, sequence, index, part};
  }
};

/// The weights of 16 keys, as the left operand of the second product.
OCTAVO_DEVICE uint4 pack_weights(const float* p) {
  return {pack_halves(p[0], p[1]), pack_halves(p[2], p[3]), pack_halves(p[4], p[5]), pack_halves(p[6], p[7])};
}

/// Of two lanes `distance` apart, the lower gets both their `a` and the higher both their `b`, in lane
/// order.
OCTAVO_DEVICE void trade(float a, float b, int distance, float& first, float& second) {
  const bool is_higher = lane_index() & distance;
  const float given = __shfl_xor_sync(~0u, is_higher ? a : b, distance);
  first = is_higher ? given : a;
  second = is_higher ? b : given;
}

template <class Join>
OCTAVO_DEVICE float across_row(float value, Join join) {
  value = join(value, __shfl_xor_sync(~0u, value, 1));
  return join(value, __shfl_xor_sync(~0u, value, 2));
}

/// kSize is the padded length of a value. kIsPlain promises a layer with no mask and a positive scale.
template <int kSize, bool kIsPlain = false>
class QueryTile {
 public:
  /// The factors that take each row's earlier results to a new base, if it has moved.
  struct Shift {
    bool has_moved;
    float factors[2];
  };

  /// A tile that overhangs repeats the last query.
  OCTAVO_DEVICE QueryTile(const AttentionArgs& args, Head head, int first)
      : args_(args), head_(head), first_(first) {}

  OCTAVO_DEVICE bool has_queries() const { return first_ < args_.queries; }

  /// `Pair` is float2 or uint32_t, as the operands are FP32 or FP16.
  template <class Pair, int kSteps>
  OCTAVO_DEVICE void load_queries(uint4 (&queries)[kSteps], int head_size) const {
    const Pair* first = static_cast<const Pair*>(args_.query.data) + lane_index() % 4;
    const Pair *upper = first + args_.query.at(token(0), head_.index) / 2,
               *lower = first + args_.query.at(token(1), head_.index) / 2;
    const auto pair = [&](const Pair* row, int column) {
      return column + lane_index() % 4 * 2 < head_size ? as_halves(row[column / 2]) : 0;
    };
#pragma unroll
    for (int k = 0; k < kSteps; ++k)
      queries[k] = {pair(upper, 16 * k), pair(lower, 16 * k), pair(upper, 16 * k + 8),
                    pair(lower, 16 * k + 8)};
  }

  /// Turns the products with the keys from `first_key` on into weights relative to a base, which is near the
  /// largest score so far. rebase() must follow. Only a step of 16 keys may overhang the last.
  template <int kCount>
  OCTAVO_DEVICE Shift weigh(float (&scores)[kCount], int first_key) {
    // Without masks, the scale can wait and join the exponent's.
    const bool scales_late = kIsPlain || (args_.mask_count == 0 && args_.scale > 0);
    const float factor = scales_late ? args_.scale * kLog2E : kLog2E;
    first_key += lane_index() % 4 * 2;
    if (!scales_late) scale_and_mask(scores, first_key);
#pragma unroll
    for (int i = 0; kCount == 8 && i < kCount; ++i) {
      if (key_of(first_key, i) >= args_.keys) scores[i] = -INFINITY;
    }
    float tops[2], offsets[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      tops[half] = tops_[half];
#pragma unroll
      for (int i = 2 * half; i < kCount; i += 4)
        tops[half] = fmaxf(tops[half], fmaxf(scores[i], scores[i + 1]));
    }
    // Weights may grow to 2^kSlack, which FP16 holds as precisely as 1, so after the first keys the base
    // seldom moves.
    constexpr float kSlack = 8;
    Shift shift{__any_sync(~0u, fmaxf(tops[0] - tops_[0], tops[1] - tops_[1]) * factor > kSlack) != 0};
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      if (shift.has_moved) {
        const float top = across_row(tops[half], [](float a, float b) { return fmaxf(a, b); });
        totals_[half] *= shift.factors[half] = fast_exp2((tops_[half] - top) * factor);
        tops_[half] = top;
      }
      offsets[half] = scales_late ? -tops_[half] * factor : 0;
    }
    // A mask may hold the lowest float, whose product with the factor would overflow.
    if (!scales_late) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) scores[i] -= tops_[i / 2 % 2];
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      scores[i] = fast_exp2(fmaf(scores[i], factor, offsets[i / 2 % 2]));
      totals_[i / 2 % 2] += scores[i];
    }
    return shift;
  }

  OCTAVO_DEVICE void rebase(const Shift& shift) {
    if (!shift.has_moved) return;
#pragma unroll
    for (int i = 0; i < kSize / 2; ++i) results[i] *= shift.factors[i / 2 % 2];
  }

  /// The row of the outputs that this lane finishes.
  OCTAVO_DEVICE int output_row() const {
    return static_cast<int>(args_.output_rows[token(lane_index() % 2)]);
  }

  /// Calls store(run, sums). Lanes trade results until each has quads of one row, and then 16 neighbouring
  /// channels if heads are made of such runs. The results move down through the registers, so that the kernel
  /// holds one copy of the epilogue's code.
  template <class Store>
  OCTAVO_DEVICE void finish(int output_row, int head_size, Store store) {
    const int half = lane_index() % 2, side = lane_index() / 2 % 2;
    const auto add = [](float a, float b) { return a + b; };
    const float upper = across_row(totals_[0], add), lower = across_row(totals_[1], add),
                total = half ? lower : upper;
    const float factor = total == 0 ? 0 : fast_reciprocal(total);
    const int start = head_.index * head_size;
    const bool whole_runs = head_size % 16 == 0;
    Run run{output_row, start + side * (whole_runs ? 16 : 4), start + head_size, whole_runs ? 4 : 8};
#pragma unroll 1
    for (int column = 0; column < head_size; column += 32, run.channel += 32) {
      float quads[16], values[16];
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const int at = i / 2 * 4 + i % 2;
        trade(results[at], results[at + 2], 1, quads[at], quads[at + 2]);
      }
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const int at = i / 4 * 8 + i % 4;
        if (whole_runs) {
          trade(quads[i], quads[i + 8], 2, values[at], values[at + 4]);
        } else {
          values[i] = quads[i], values[i + 8] = quads[i + 8];
        }
      }
#pragma unroll
      for (float& value : values) value *= factor;
      if (row(half) < args_.queries && run.has(0)) store(run, values);
#pragma unroll
      for (int i = 16; i < kSize / 2; ++i) results[i - 16] = results[i];
    }
  }

  /// The sums of the second product.
  float results[kSize / 2]{};

 private:
  static OCTAVO_DEVICE uint32_t as_halves(uint32_t pair) { return pair; }
  static OCTAVO_DEVICE uint32_t as_halves(const float2& pair) { return pack_halves(pair.x, pair.y); }

  static OCTAVO_DEVICE int key_of(int first_key, int index) { return first_key + index / 4 * 8 + index % 2; }
  OCTAVO_DEVICE int row(int half) const { return first_ + lane_index() / 4 + 8 * half; }
  OCTAVO_DEVICE int query(int half) const { return min(row(half), args_.queries - 1); }
  OCTAVO_DEVICE int token(int half) const { return head_.sequence * args_.queries + query(half); }

  template <int kCount>
  OCTAVO_DEVICE void scale_and_mask(float (&scores)[kCount], int first_key) const {
#pragma unroll
    for (float& score : scores) score *= args_.scale;
#pragma unroll 1
    for (int m = 0; m < args_.mask_count; ++m) {
      const float* rows[]{args_.masks[m].at(head_.number, query(0)),
                          args_.masks[m].at(head_.number, query(1))};
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        if (kCount > 8 || key_of(first_key, i) < args_.keys)
          scores[i] += rows[i / 2 % 2][key_of(first_key, i)];
      }
    }
  }

  const AttentionArgs& args_;
  Head head_;
  int first_;
  // The lowest finite float, so that no infinity is ever taken from another.
  float tops_[2]{-0x1.fffffep127f, -0x1.fffffep127f};
  float totals_[2]{};
};

}  // namespace octavo::cuda
