#include "quantize/encoding/weights.h"

#include <algorithm>
#include <array>
#include <bit>

#include "base/parallel.h"
#include "base/vector_clones.h"
#include "inspect/weight_pairs.h"
#include "quantize/recovery/compensated_rounding.h"
#include "quantize/recovery/weight_clipping.h"
#include "tensor/rounding.h"

namespace octavo::quantization {
namespace {

// Calls visit(position in the weights, input channel over all groups) for one output channel, by channel,
// then tap.
template <class Visit>
void for_each_weight(const Product& product, int64_t output, Visit visit) {
  const int64_t inputs = product.form.geometry.group_inputs(), taps = product.form.geometry.taps();
  const int64_t first = product.taps_at(output, 0), stride = product.taps_at(output, 1) - first;
  const int64_t first_input = product.first_input(output);
  // Without an inner loop of one step, this one runs on vectors.
  if (taps == 1) {
    for (int64_t c = 0; c < inputs; ++c) visit(first + c * stride, first_input + c);
    return;
  }
  for (int64_t c = 0; c < inputs; ++c) {
    for (int64_t tap = 0; tap < taps; ++tap) visit(first + c * stride + tap, first_input + c);
  }
}

// Several output channels go together, since each sum must wait for its last term.
template <class Weight>
std::vector<double> weighted_sums(const Product& product, std::span<const Weight> weights,
                                  std::span<const double> input) {
  constexpr int64_t kTogether = 8;
  const ir::ConvGeometry& geometry = product.form.geometry;
  const int64_t outputs = geometry.output_channels, inputs = geometry.group_inputs(), taps = geometry.taps();
  const int64_t stride = product.taps_at(0, 1) - product.taps_at(0, 0);
  std::vector<double> sums(outputs);
  parallel_for(ceil_div(outputs, kTogether), [&](int64_t part) {
    const int64_t first = part * kTogether;
    std::array<const Weight*, kTogether> filters;
    std::array<const double*, kTogether> values;
    for (int64_t k = 0; k < kTogether; ++k) {
      const int64_t output = std::min(first + k, outputs - 1);
      filters[k] = weights.data() + product.taps_at(output, 0);
      values[k] = input.data() + product.first_input(output);
    }
    std::array<double, kTogether> own{};
    for (int64_t c = 0; c < inputs; ++c) {
      for (int64_t at = c * stride; at < c * stride + taps; ++at) {
        for (int64_t k = 0; k < kTogether; ++k) own[k] += filters[k][at] * values[k][c];
      }
    }
    std::copy_n(own.begin(), std::min(kTogether, outputs - first), sums.begin() + first);
  });
  return sums;
}

template <class Visit>
void for_each_pair(const Product& product, Visit visit) {
  inspection::for_each_pair(product.form.geometry.group_inputs(), product.form.geometry.taps(), visit);
}

// What must fit into 127 steps: the weights of a row, and the sums of their pairs if those are bounded.
std::vector<float> bounded_terms(const Product& product, std::span<const float> row) {
  std::vector<float> terms(row.begin(), row.end());
  if (!product.has_bounded_pairs) return terms;
  for_each_pair(product, [&](int64_t first, int64_t second) {
    float& larger = terms[std::fabs(row[first]) > std::fabs(row[second]) ? first : second];
    larger = std::max(std::fabs(larger), std::fabs(row[first] + row[second]));
  });
  return terms;
}

// Clipping and compensation can take a pair beyond its bound. Each of the two gives up half of the excess.
void bound_pairs(const Product& product, std::span<int8_t> row) {
  using inspection::kLargestPair;
  for_each_pair(product, [&](int64_t first, int64_t second) {
    const int sum = row[first] + row[second], excess = sum - std::clamp(sum, -kLargestPair, kLargestPair);
    row[first] = static_cast<int8_t>(row[first] - excess / 2);
    row[second] = static_cast<int8_t>(row[second] - (excess - excess / 2));
  });
}

OCTAVO_VECTOR_CLONES float largest_magnitude(std::span<const float> values, float least) {
  // Magnitudes are ordered as their bits are, and only a maximum of integers runs on vectors.
  auto largest = std::bit_cast<int32_t>(least);
  for (const float value : values)
    largest = std::max(largest, std::isnan(value) ? 0 : std::bit_cast<int32_t>(std::fabs(value)));
  return std::bit_cast<float>(largest);
}

OCTAVO_VECTOR_CLONES void round_row(std::span<const float> row, float scale, int8_t* __restrict steps) {
  for (const float value : row)
    *steps++ = static_cast<int8_t>(round_and_saturate(value / scale, 0, -127, 127));
}

void compensate(const Product& product, const calibrate::PatchMoments& moments, const RoundedWeights& rounded,
                std::vector<float>& rows) {
  const ir::ConvGeometry& geometry = product.form.geometry;
  const int64_t inputs = geometry.group_inputs(), outputs = geometry.group_outputs(), taps = geometry.taps();
  parallel_for(std::ssize(moments.blocks()), [&](int64_t index) {
    const auto& block = moments.blocks()[index];
    const CompensatedRounder rounder(block, taps, rounded.input_factor);
    const int64_t first_output = block.first_channel / inputs * outputs;
    rounder.round(&rows[(first_output * inputs + block.first_channel % inputs) * taps], inputs * taps,
                  std::span(rounded.scales).subspan(first_output, outputs));
  });
}

}  // namespace

RoundedWeights round_weights(const Product& product, std::vector<float> input_factor,
                             const WeightSetting& setting, const calibrate::PatchMoments* moments) {
  constexpr float kLeastMagnitude = 1e-15f;  // A filter of zeros still needs a valid scale.
  const int64_t outputs = product.form.geometry.output_channels, length = product.weights.size() / outputs;
  RoundedWeights rounded{Tensor(DType::Int8, product.weights.shape()), std::vector<float>(outputs),
                         std::move(input_factor)};

  std::vector<float> gain(rounded.input_factor.size()), rows(product.weights.size());
  std::ranges::transform(rounded.input_factor, gain.begin(),
                         [&](float factor) { return product.form.gain / factor; });
  const float* weights = product.weights.values<float>().data();
  parallel_for(outputs, [&](int64_t k) {
    float* next = &rows[k * length];
    for_each_weight(product, k, [&](int64_t at, int64_t channel) { *next++ = weights[at] * gain[channel]; });
    const std::vector<float> terms = bounded_terms(product, std::span(rows).subspan(k * length, length));
    const float largest = largest_magnitude(terms, kLeastMagnitude);
    rounded.scales[k] = setting.clipping ? clipped_scale(terms, largest) : largest / 127;
  });
  if (!product.has_channel_scales()) std::ranges::fill(rounded.scales, std::ranges::max(rounded.scales));
  if (setting.compensated_rounding && moments) compensate(product, *moments, rounded, rows);

  int8_t* values = rounded.values.values<int8_t>().data();
  parallel_for(outputs, [&](int64_t k) {
    std::vector<int8_t> row(length);
    round_row(std::span(rows).subspan(k * length, length), rounded.scales[k], row.data());
    if (product.has_bounded_pairs) bound_pairs(product, row);
    const int8_t* next = row.data();
    for_each_weight(product, k, [&](int64_t at, int64_t) { values[at] = *next++; });
  });
  return rounded;
}

RoundedTable round_table(const Tensor& table) {
  const int64_t columns = table.dim(1);
  RoundedTable rounded{Tensor(DType::Int8, table.shape()), std::vector<float>(table.dim(0))};
  int8_t* values = rounded.values.values<int8_t>().data();
  parallel_for(table.dim(0), [&](int64_t k) {
    const auto row = table.values<float>().subspan(k * columns, columns);
    const auto [least, most] = std::ranges::minmax(row);
    const float step = std::max(-least, most) / 127,
                scale = rounded.scales[k] = std::isnormal(step) ? step : 1;
    round_row(row, scale, values + k * columns);
  });
  return rounded;
}

void make_room_for_bias(const Product& product, std::span<const double> bias, float input_scale,
                        Tensor& values, std::span<float> scales) {
  // The other half of INT32 is for the sums.
  constexpr double kMostSteps = 1 << 30;
  Tensor coarser;
  for (int64_t k = 0; k < std::ssize(scales); ++k) {
    const double least = std::fabs(bias[k]) / (kMostSteps * input_scale);
    if (!(scales[k] < least)) continue;
    if (!coarser) coarser = values.clone();
    int8_t* weights = coarser.values<int8_t>().data();
    for_each_weight(product, k, [&](int64_t at, int64_t) {
      weights[at] = static_cast<int8_t>(std::rint(weights[at] * (scales[k] / least)));
    });
    scales[k] = static_cast<float>(least);
  }
  if (coarser) values = std::move(coarser);
}

std::vector<double> response(const Product& product, std::span<const double> input) {
  std::vector<double> sums = weighted_sums(product, product.weights.values<float>(), input);
  for (double& sum : sums) sum *= product.form.gain;
  return sums;
}

std::vector<double> response(const Product& product, const RoundedWeights& rounded,
                             std::span<const double> input) {
  std::vector<double> smoothed(input.size());
  for (size_t c = 0; c < input.size(); ++c) smoothed[c] = input[c] * rounded.input_factor[c];
  std::vector<double> sums = weighted_sums(product, rounded.values.values<int8_t>(), smoothed);
  for (size_t k = 0; k < sums.size(); ++k) sums[k] *= rounded.scales[k];
  return sums;
}

}  // namespace octavo::quantization
