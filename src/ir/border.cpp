#include "ir/border.h"

#include <algorithm>

#include "ops/weight_memo.h"

namespace octavo::ir {
namespace {

struct AxisClasses {
  std::vector<std::vector<int64_t>> taps;  // For each class, those inside the image.
  std::vector<int32_t> of_position;
};

AxisClasses classify(const Window& window, bool transposed) {
  AxisClasses classes;
  std::vector<int64_t> taps;
  for (int64_t position = 0; position < window.output; ++position) {
    taps.clear();
    for (int64_t tap = 0; tap < window.kernel; ++tap) {
      if ((transposed ? window.transposed_source(position, tap) : window.source(position, tap)) >= 0)
        taps.push_back(tap);
    }
    const auto found = std::ranges::find(classes.taps, taps);
    classes.of_position.push_back(static_cast<int32_t>(found - classes.taps.begin()));
    if (found == classes.taps.end()) classes.taps.push_back(taps);
  }
  return classes;
}

// What each tap of each output channel accumulates from an input that is a real zero everywhere.
std::vector<double> zero_responses(const ConvLayer& conv, std::span<const float> stored_zero) {
  const ConvGeometry& geometry = conv.geometry;
  const int64_t inputs = geometry.group_inputs(), outputs = geometry.group_outputs(), count = geometry.taps();
  const int8_t* weights = conv.weights.tensor.values<int8_t>().data();
  std::vector<double> responses(geometry.output_channels * count);
  for (int64_t channel = 0; channel < geometry.output_channels; ++channel) {
    const int64_t group = channel / outputs;
    double* response = &responses[channel * count];
    for (int64_t c = 0; c < inputs; ++c) {
      const int8_t* taps = weights + conv.weights.index(group, channel % outputs, c, 0);
      for (int64_t tap = 0; tap < count; ++tap)
        response[tap] += double{stored_zero[group * inputs + c]} * taps[tap];
    }
  }
  return responses;
}

}  // namespace

void correct_for_stored_zero(ConvLayer& conv, std::span<const float> stored_zero) {
  if (std::ranges::all_of(stored_zero, [](float zero) { return zero == 0; })) return;
  const ConvGeometry& geometry = conv.geometry;
  // A matrix product has one class, however many rows it has.
  const bool uniform = geometry.is_matrix_product();
  AxisClasses rows = classify(uniform ? Window{} : geometry.height, geometry.transposed);
  AxisClasses columns = classify(uniform ? Window{} : geometry.width, geometry.transposed);

  Epilogue& epilogue = conv.epilogue;
  const int64_t channels = geometry.output_channels;
  std::vector<float> bias(rows.taps.size() * columns.taps.size() * channels);
  const auto responses =
      ops::remembered("zero responses", hash_bytes(std::as_bytes(stored_zero), conv.weights.digest), {},
                      [&] { return zero_responses(conv, stored_zero); });
  for (int64_t channel = 0; channel < channels; ++channel) {
    const double* response = &(*responses)[channel * geometry.taps()];
    int64_t border = 0;
    for (const auto& row_taps : rows.taps) {
      for (const auto& column_taps : columns.taps) {
        double sum = 0;
        for (const int64_t y : row_taps) {
          for (const int64_t x : column_taps) sum += response[y * geometry.width.kernel + x];
        }
        bias[border++ * channels + channel] =
            static_cast<float>(epilogue.bias[channel] - sum * epilogue.multiplier[channel]);
      }
    }
  }
  epilogue.bias = std::move(bias);
  if (std::ssize(epilogue.bias) == channels) return;
  for (int32_t& row : rows.of_position) row *= static_cast<int32_t>(columns.taps.size());
  epilogue.row_class = std::move(rows.of_position);
  epilogue.column_class = std::move(columns.of_position);
}

}  // namespace octavo::ir
