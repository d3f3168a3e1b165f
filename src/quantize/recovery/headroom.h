#pragma once

#include <span>

#include "calibrate/tensor_sample.h"

namespace octavo::quantization {

/// A map by channel, x -> (x - base) * factor, and the interval that the bytes span after it.
struct FittedMap {
  std::span<const float> base, factor;
  /// The power of a channel's extent that its factor was divided by.
  float strength = 0;
  double low = 0, high = 0;
};

/// A map fits each channel's range to the values seen in it, and new samples will go beyond. This is the
/// factor by which to widen the ranges, for the least error from clipping and rounding together.
float headroom_for(const calibrate::TensorStatistics& statistics, const calibrate::TensorSample& sample,
                   const FittedMap& map);

/// The least headroom, which follows from the number of values alone.
float least_headroom(const calibrate::TensorStatistics& statistics);

/// Gives the channels whose least value is their base their share of the headroom below it.
void lower_bases(const calibrate::TensorStatistics& statistics, float headroom, std::span<float> base);

}  // namespace octavo::quantization
