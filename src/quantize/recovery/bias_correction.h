#pragma once

#include <span>
#include <vector>

#include "calibrate/tensor_sample.h"
#include "quantize/encoding/weights.h"

namespace octavo::quantization {

/// For each output channel, what rounding the weights took from the mean output, given each input channel's
/// mean.
std::vector<double> mean_rounding_error(const Product& product, const RoundedWeights& rounded,
                                        std::span<const double> mean);

/// For each channel, the mean of what rounding x * factor + offset to steps of `scale` adds to x. It is far
/// from 0 where most values lie within a step of each other, as in the flat part of a SiLU or behind a gate.
std::vector<float> mean_activation_error(const calibrate::TensorSample& sample, std::span<const float> factor,
                                         std::span<const float> offset, float scale);

}  // namespace octavo::quantization
