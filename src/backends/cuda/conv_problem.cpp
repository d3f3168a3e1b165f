#include "backends/cuda/conv_problem.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "tensor/dtype.h"

namespace octavo::cuda {
namespace {

struct AxisPhase {
  Axis axis;
  Interleaving interleaving;
  std::vector<int64_t> taps;
};

std::vector<AxisPhase> phases_of(const ir::Window& window, bool transposed) {
  const auto size = static_cast<int>(window.output), stride = static_cast<int>(window.stride);
  if (!transposed) {
    AxisPhase whole{axis_of(window), {0, 1, size}};
    for (int64_t tap = 0; tap < window.kernel; ++tap) whole.taps.push_back(tap);
    return {whole};
  }
  std::vector<AxisPhase> phases;
  for (int first = 0; first < std::min(stride, size); ++first) {
    AxisPhase phase{{static_cast<int>(window.input), Divisor(ceil_div(size - first, stride))},
                    {first, stride, size}};
    // Output first + j * stride reads input j + offset, and the offsets are evenly spaced.
    std::vector<int> offsets;
    for (int64_t tap = window.kernel - 1; tap >= 0; --tap) {
      const int64_t at = first + window.pad_begin - tap * window.dilation;
      if (at % stride != 0) continue;
      phase.taps.push_back(tap);
      offsets.push_back(static_cast<int>(at / stride));
    }
    if (offsets.empty()) phase.taps.push_back(-1);
    if (!offsets.empty()) phase.axis.pad = -offsets[0];
    if (offsets.size() > 1) phase.axis.dilation = offsets[1] - offsets[0];
    phase.axis.kernel = static_cast<int>(phase.taps.size());
    phases.push_back(std::move(phase));
  }
  return phases;
}

// Sets the fields that say which input channels each fragment reads.
void cover_groups(const ir::ConvGeometry& g, int span_multiple, ConvShape& shape) {
  int64_t span = 0;
  for (int64_t column = 0; column < g.output_channels; column += kFragmentColumns) {
    const int64_t last = std::min(column + kFragmentColumns, g.output_channels) - 1;
    const int64_t begin = column / g.group_outputs() * g.group_inputs() / 16 * 16;
    span = std::max(span, (last / g.group_outputs() + 1) * g.group_inputs() - begin);
  }
  shape.span = Divisor(round_up(span, span_multiple));
  shape.group_outputs = Divisor(g.group_outputs());
  shape.group_inputs = static_cast<int>(g.group_inputs());
  shape.last_first_input = static_cast<int>(round_up(g.input_channels, 16) - round_up(span, 16));
}

}  // namespace

Axis axis_of(const ir::Window& window) {
  return {static_cast<int>(window.input),    Divisor(window.output),
          static_cast<int>(window.kernel),   static_cast<int>(window.stride),
          static_cast<int>(window.dilation), static_cast<int>(window.pad_begin)};
}

int64_t ConvProblem::layer_tap(int tap) const {
  const int64_t y = taps_y[tap / shape.width.kernel], x = taps_x[tap % shape.width.kernel];
  return y < 0 || x < 0 ? -1 : y * layer_kernel_width + x;
}

std::string ConvProblem::tap_key() const {
  std::string key;
  for (int tap = 0; tap < shape.taps(); ++tap) key += fmt::format("{},", layer_tap(tap));
  return key;
}

std::vector<ConvProblem> conv_problems(const ir::ConvGeometry& geometry, int span_multiple) {
  std::vector<ConvProblem> problems;
  const std::vector<AxisPhase> across = phases_of(geometry.width, geometry.transposed);
  for (const AxisPhase& y : phases_of(geometry.height, geometry.transposed)) {
    for (const AxisPhase& x : across) {
      ConvShape shape{
          .rows = static_cast<int>(geometry.batch) * y.axis.output.value() * x.axis.output.value(),
          .columns = static_cast<int>(geometry.output_channels),
          .height = y.axis,
          .width = x.axis,
          .kernel_width = Divisor(x.axis.kernel),
          .along_y = y.interleaving,
          .along_x = x.interleaving,
          .interleaved = y.interleaving.step > 1 || x.interleaving.step > 1};
      cover_groups(geometry, span_multiple, shape);
      problems.push_back({shape, y.taps, x.taps, geometry.width.kernel});
    }
  }
  return problems;
}

ir::ConvGeometry geometry_in_bytes(const ir::ConvLayer& conv) {
  ir::ConvGeometry geometry = conv.geometry;
  if (conv.weights.tensor.type() == DType::Float32) geometry.input_channels *= 2;
  return geometry;
}

int piece_of_halves(const ir::Value& value) {
  return static_cast<int>(std::gcd(2 * std::gcd(value.pitch, value.channels()),
                                   std::gcd(static_cast<int64_t>(value.offset), 16)));
}

bool tile_suits_groups(const ir::ConvGeometry& geometry, int columns) {
  return columns == kFragmentColumns || geometry.groups == 1 || geometry.group_outputs() % columns == 0;
}

ByteInput byte_input(const ir::Value& value, const std::byte* address) {
  return {reinterpret_cast<const uint8_t*>(address), static_cast<int>(value.pitch * size_of(value.type)),
          value.type == DType::Int8 && !value.is_non_negative()};
}

}  // namespace octavo::cuda
