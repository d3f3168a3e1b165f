#include "backends/cpu/winograd/winograd_weights.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "backends/cpu/conv/conv_form.h"
#include "base/error.h"
#include "base/parallel.h"
#include "ops/weight_memo.h"

namespace octavo::cpu {
namespace {

// Both weights of a pair of inputs, for each output of a panel.
using PairRow = std::array<int16_t, 2 * kChannelGroup>;

// 24 times the usual matrix. The last row is only 6 times, or it would overflow; the outputs make up for
// that.
void spread_taps(const PairRow* taps, int tap_step, PairRow* points, int point_step) {
  for (size_t i = 0; i < PairRow().size(); ++i) {
    const int a = taps[0][i], b = taps[tap_step][i], c = taps[2 * tap_step][i];
    const std::array values{6 * a, -4 * (a + b + c), -4 * (a - b + c), a + 2 * b + 4 * c, a - 2 * b + 4 * c,
                            6 * c};
    for (int p = 0; p < kTileInputs; ++p) points[p * point_step][i] = static_cast<int16_t>(values[p]);
  }
}

std::array<PairRow, kTilePoints> transform_pair(const ir::ConvLayer& layer, int64_t first_output,
                                                int64_t first_input) {
  const ir::ConvGeometry& g = layer.geometry;
  const int8_t* model = layer.weights.tensor.values<int8_t>().data();
  std::array<PairRow, 9> taps{};
  for (int64_t n = 0; n < std::min<int64_t>(kChannelGroup, g.output_channels - first_output); ++n) {
    for (int64_t c = 0; c < std::min<int64_t>(2, g.input_channels - first_input); ++c) {
      const int8_t* filter = model + layer.weights.index(0, first_output + n, first_input + c, 0);
      for (size_t tap = 0; tap < taps.size(); ++tap) taps[tap][2 * n + c] = filter[tap];
    }
  }
  std::array<PairRow, kTileInputs * 3> halfway;
  std::array<PairRow, kTilePoints> points;
  for (int x = 0; x < 3; ++x) spread_taps(&taps[x], 3, &halfway[x], 3);
  for (int y = 0; y < kTileInputs; ++y) spread_taps(&halfway[3 * y], 1, &points[kTileInputs * y], 1);
  return points;
}

runtime::Buffer transform_weights(const ir::ConvLayer& layer, int64_t columns, int64_t panel_columns,
                                  const runtime::Backend& backend) {
  const int64_t pairs = ceil_div(layer.geometry.input_channels, 2);
  runtime::Buffer packed = backend.allocate(kTilePoints * columns * pairs * 4);
  parallel_for(ceil_div(columns, kChannelGroup), [&](int64_t strip) {
    const int64_t first = strip * kChannelGroup, width = std::min<int64_t>(kChannelGroup, columns - first);
    for (int64_t pair = 0; pair < pairs; ++pair) {
      const auto points = transform_pair(layer, first, 2 * pair);
      for (int point = 0; point < kTilePoints; ++point) {
        for (int64_t column = 0; column < width; column += panel_columns) {
          const int64_t count = std::min(panel_columns, width - column);
          const int64_t panel = (first * kTilePoints + point * width + column) * pairs;
          std::memcpy(packed.data() + 4 * (panel + pair * count), &points[point][2 * column], 4 * count);
        }
      }
    }
  });
  return packed;
}

}  // namespace

bool has_small_sums(const ir::ConvLayer& layer, const ir::Value& input) {
  constexpr int64_t kLimit = 1 << 25;
  const bool is_signed = input.type == DType::Int8;
  const int64_t highest = is_signed ? 127 : 255, lowest = is_signed ? -depth_below_zero(input) : 0;
  const int64_t depth = layer.geometry.input_channels * layer.geometry.taps();
  if (depth * 128 * std::max(highest, -lowest) < kLimit) return true;
  if (depth >= kLimit / 128 || layer.weights.output_stride != depth) return false;
  const std::array range{lowest, highest};
  return *ops::remembered(
      "small sums", hash_bytes(std::as_bytes(std::span(range)), layer.weights.digest), {}, [&] {
        for (int64_t output = 0; output < layer.geometry.output_channels; ++output) {
          int32_t total = 0, size = 0;
          for (const int8_t weight : layer.weights.tensor.values<int8_t>().subspan(output * depth, depth))
            total += weight, size += std::abs(weight);
          const int64_t above = (size + total) / 2, below = size - above;
          if (std::max(above * highest - below * lowest, below * highest - above * lowest) >= kLimit)
            return false;
        }
        return true;
      });
}

WinogradWeights::WinogradWeights(const ir::ConvLayer& layer, const Multiplier& multiplier,
                                 runtime::WeightCache& cache)
    : columns_(round_up(layer.geometry.output_channels, multiplier.lanes)),
      column_bytes_(2 * round_up(layer.geometry.input_channels, 2)),
      buffer_(cache.packed_in_place(
          fmt::format("cpu winograd 1: {}x{}", multiplier.lanes, multiplier.panel_vectors),
          layer.weights.digest, [&](const runtime::Backend& backend) {
            return transform_weights(layer, columns_, multiplier.lanes * multiplier.panel_vectors, backend);
          })) {}

std::span<const int8_t> WinogradWeights::bytes(int64_t strip, int point) const {
  const int64_t first = strip * kChannelGroup, width = std::min<int64_t>(kChannelGroup, columns_ - first);
  return {buffer_.data<int8_t>() + (first * kTilePoints + point * width) * column_bytes_,
          static_cast<size_t>(width * column_bytes_)};
}

}  // namespace octavo::cpu
