#pragma once

// A warp's 16 queries in attention over so few keys that their rows of scores fit in registers, as in a ViT
// or in windows. The softmax then takes one pass, and nothing is rescaled.

#include "backends/cuda/epilogue/formed.cuh"
#include "backends/cuda/mma/query_tile.cuh"
#include "backends/cuda/mma/short_attention.h"

namespace octavo::cuda {

template <ShortAttentionForm kForm>
class ScoreRows {
 public:
  static constexpr int kKeys = kForm.keys, kValueSize = kForm.value_size;

  /// `first` is the first of the queries.
  OCTAVO_DEVICE ScoreRows(const ShortAttentionArgs& args, Head head, int first)
      : args_(args), layer_(args.layer), head_(head), first_(first) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int query = first + lane_index() / 4 + 8 * half;
      // The low word of an entry, which is all of it.
      const auto* entry =
          reinterpret_cast<const int*>(layer_.output_rows + head.sequence * layer_.queries + query);
      rows_[half] = query < layer_.queries ? __ldg(entry) : kNoRow;
    }
  }

  /// A warp with none must still take part in a warpgroup's products.
  OCTAVO_DEVICE bool has_queries() const { return first_ < layer_.queries; }

  /// Turns the products into weights, of which the largest in each row is 1.
  OCTAVO_DEVICE void weigh(float (&scores)[kKeys / 2]) {
    // Without masks, the scale can wait and join the exponent's.
    constexpr bool kHasMasks = kForm.mask_count > 0;
    const float factor = kHasMasks ? kLog2E : layer_.scale * kLog2E;
    if constexpr (kHasMasks) scale_and_mask(scores);
#pragma unroll
    for (int i = kKeys / 2 - 8; i < kKeys / 2; ++i) {
      if (key_of(i) >= layer_.keys) scores[i] = -INFINITY;
    }
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      // The lowest finite float, so that no infinity is ever taken from another. Two chains hide their
      // latency.
      float tops[]{-0x1.fffffep127f, -0x1.fffffep127f}, sums[2]{};
#pragma unroll
      for (int i = 0; i < kKeys / 4; ++i) tops[i % 2] = fmaxf(tops[i % 2], scores[sum_of(half, i)]);
      const float top = across_row(fmaxf(tops[0], tops[1]), [](float a, float b) { return fmaxf(a, b); });
#pragma unroll
      for (int i = 0; i < kKeys / 4; ++i) {
        float& score = scores[sum_of(half, i)];
        // A mask may hold the lowest float, whose product with the factor would overflow.
        score = fast_exp2(kHasMasks ? (score - top) * factor : fmaf(score, factor, -top * factor));
        sums[i % 2] += score;
      }
      totals_[half] = across_row(sums[0] + sums[1], [](float a, float b) { return a + b; });
    }
  }

  OCTAVO_DEVICE void finish(const float (&results)[kValueSize / 2]) const {
    constexpr int kCount = kValueSize / 4, kShare = kCount / 4;
    int start = head_.index * layer_.value_size;
    // Or the compiler loads the epilogue's tables ahead of the loop, which needs the registers.
    asm volatile("" : "+r"(start));
    const FormedEpilogue<kForm.epilogue, kCount> epilogue(layer_.epilogue, start + lane_index() % 4 * kCount,
                                                          start + layer_.value_size);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int row = rows_[half];
      const auto operand = epilogue.fetch(row);
      // A lane has a share of each quarter of the row. The quad trades them until each lane has one whole
      // quarter.
      const float factor = totals_[half] == 0 ? 0 : fast_reciprocal(totals_[half]);
      float values[kCount];
#pragma unroll
      for (int i = 0; i < kShare; ++i) {
        const auto own = [&](int quarter) { return results[sum_of(half, quarter * kShare + i)] * factor; };
        float pairs[4];
        trade(own(0), own(1), 1, pairs[0], pairs[1]);
        trade(own(2), own(3), 1, pairs[2], pairs[3]);
        float* from_lane = values + i / 2 * 8 + i % 2;
        trade(pairs[0], pairs[2], 2, from_lane[0], from_lane[4]);
        trade(pairs[1], pairs[3], 2, from_lane[2], from_lane[6]);
      }
      epilogue.scale(values);
      epilogue.finish(row, values, operand);
    }
  }

 private:
  static OCTAVO_DEVICE int key_of(int index) { return index / 4 * 8 + lane_index() % 4 * 2 + index % 2; }
  // A tile that overhangs repeats the last query.
  OCTAVO_DEVICE int query_of(int half) const {
    return min(first_ + lane_index() / 4 + 8 * half, layer_.queries - 1);
  }

  OCTAVO_DEVICE void scale_and_mask(float (&scores)[kKeys / 2]) const {
#pragma unroll
    for (float& score : scores) score *= layer_.scale;
    if constexpr (kForm.has_bias) {
      const auto* bias = reinterpret_cast<const float4*>(
                             args_.bias + __ldg(args_.bias_classes + head_.number) + first_ * kKeys) +
                         lane_index();
#pragma unroll
      for (int i = 0; i < kKeys / 2; i += 4) {
        const float4 terms = __ldg(bias + 8 * i);
        scores[i] += terms.x, scores[i + 1] += terms.y, scores[i + 2] += terms.z, scores[i + 3] += terms.w;
      }
    } else {
#pragma unroll 1
      for (int m = 0; m < kForm.mask_count; ++m) {
        const float* rows[]{layer_.masks[m].at(head_.number, query_of(0)),
                            layer_.masks[m].at(head_.number, query_of(1))};
#pragma unroll
        for (int i = 0; i < kKeys / 2; ++i) {
          if (i < kKeys / 2 - 8 || key_of(i) < layer_.keys) scores[i] += rows[i / 2 % 2][key_of(i)];
        }
      }
    }
  }

  // The place among a thread's sums of its `index`th column in one of its two rows.
  static OCTAVO_DEVICE constexpr int sum_of(int half, int index) {
    return index / 2 * 4 + half * 2 + index % 2;
  }

  const ShortAttentionArgs& args_;
  const AttentionArgs& layer_;
  Head head_;
  int first_;
  int rows_[2];
  float totals_[2];
};

}  // namespace octavo::cuda
