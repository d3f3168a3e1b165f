#include "quantize/recovery/bias_correction.h"

#include "tensor/rounding.h"

namespace octavo::quantization {

std::vector<double> mean_rounding_error(const Product& product, const RoundedWeights& rounded,
                                        std::span<const double> mean) {
  const ir::ConvGeometry& geometry = product.form.geometry;
  // Each output of a transposed convolution meets only one tap in this many.
  const auto phases =
      static_cast<double>(geometry.transposed ? geometry.height.stride * geometry.width.stride : 1);
  std::vector<double> errors = response(product, mean);
  const std::vector<double> kept = response(product, rounded, mean);
  for (size_t k = 0; k < errors.size(); ++k) errors[k] = (errors[k] - kept[k]) / phases;
  return errors;
}

// Clipping is left out, since a rare peak in the sample would shift all the other values.
std::vector<float> mean_activation_error(const calibrate::TensorSample& sample, std::span<const float> factor,
                                         std::span<const float> offset, float scale) {
  const size_t channels = factor.size();
  const std::span<const float> values = sample.values();
  std::vector<float> sums(channels), squares(channels);
  for (size_t row = 0; row < values.size(); row += channels) {
    for (size_t c = 0; c < channels; ++c) {
      const float steps = (values[row + c] * factor[c] + offset[c]) / scale;
      const float error = nearest_integer(steps) - steps;
      sums[c] += error;
      squares[c] += error * error;
    }
  }
  const size_t rows = values.size() / channels;
  std::vector<float> errors(channels);
  for (size_t c = 0; c < channels; ++c) {
    // What chance would explain is taken off, or evenly spread errors would become a bias.
    const float excess = sums[c] * sums[c] - squares[c];
    if (excess > 0) errors[c] = excess / sums[c] / static_cast<float>(rows - 1) * scale / factor[c];
  }
  return errors;
}

}  // namespace octavo::quantization
