#pragma once

#include <span>
#include <vector>

#include "calibrate/patch_moments.h"
#include "quantize/placement/placement.h"
#include "quantize/recipe.h"

namespace octavo::quantization {

struct RoundedWeights {
  /// Int8, in the float weights' shape.
  Tensor values;
  /// One entry an output channel.
  std::vector<float> scales;
  /// The factor on each input channel, which the weights were divided by.
  std::vector<float> input_factor;
};

/// `moments` may be null, and then each weight is rounded to the nearest step.
RoundedWeights round_weights(const Product& product, std::vector<float> input_factor,
                             const WeightSetting& setting, const calibrate::PatchMoments* moments);

struct RoundedTable {
  Tensor values;
  /// One entry a row.
  std::vector<float> scales;
};

RoundedTable round_table(const Tensor& table);

/// Makes the steps of a filter coarser if its bias would not fit INT32 in them, as where it is all but zero.
/// `values` is replaced and not changed, since others share it.
void make_room_for_bias(const Product& product, std::span<const double> bias, float input_scale,
                        Tensor& values, std::span<float> scales);

/// What the product gives, without its bias, where each input channel has the same value at every tap.
std::vector<double> response(const Product& product, std::span<const double> input);
/// The same with rounded weights. `input` is before smoothing here too.
std::vector<double> response(const Product& product, const RoundedWeights& rounded,
                             std::span<const double> input);

}  // namespace octavo::quantization
