#include "backends/cuda/weights.h"

#include <array>

#include "base/error.h"
#include "tensor/convert.h"
#include "tensor/dtype.h"

namespace octavo::cuda {
namespace {

// A thread with 16 neighbouring channels in four registers passes two of them to each 32-byte step, where the
// hardware takes them for bytes 4 * thread and 16 + 4 * thread.
int fragment_depth(int depth) {
  return depth / 64 * 64 + depth / 4 % 4 * 16 + depth / 16 % 4 * 4 + depth % 4;
}

}  // namespace

WeightMatrix::WeightMatrix(const ir::ConvLayer& conv, const ConvProblem& problem, int quad_step,
                           DepthOrder order)
    : pitch_(static_cast<size_t>(problem.shape.panels()) * kPanelDepth),
      bytes_(problem.shape.padded_columns() * pitch_) {
  const ConvShape& shape = problem.shape;
  const Tensor& given = conv.weights.tensor;
  const Tensor typed = given.type() == DType::Float32 ? cast(given, DType::Float16) : given;
  const std::byte* weights = typed.bytes().data();
  const auto size = static_cast<int>(size_of(typed.type()));
  const int64_t input_stride = size * conv.weights.input_stride;
  for (int column = 0; column < shape.padded_columns(); ++column) {
    const int channel = channel_of_column(column, quad_step);
    if (channel >= shape.columns) continue;
    const auto [group, output] = shape.group_outputs.divide(channel);
    const int skipped =
        group * shape.group_inputs - shape.first_input(column / kFragmentColumns * kFragmentColumns);
    std::byte* line = &bytes_[column * pitch_];
    for (int tap = 0; tap < shape.taps(); ++tap) {
      if (problem.layer_tap(tap) < 0) continue;
      const std::byte* source = weights + size * conv.weights.index(group, output, 0, problem.layer_tap(tap));
      const int first = tap * shape.span.value() + skipped, last = first + shape.group_inputs;
      for (int depth = first; depth < last; depth += size, source += input_stride) {
        line[order == DepthOrder::Plain ? depth : fragment_depth(depth)] = source[0];
        if (size == 2) line[depth + 1] = source[1];
      }
    }
  }
}

void WeightMatrix::append_block(int first_column, int columns, int first_depth, int bytes,
                                std::vector<std::byte>& to) const {
  for (int offset = 0; offset < columns * bytes; offset += 16) {
    const int swizzled = offset % bytes ^ (offset / 128 * 16 % bytes);
    const std::byte* chunk = &bytes_[(first_column + offset / bytes) * pitch_ + first_depth + swizzled];
    to.insert(to.end(), chunk, chunk + 16);
  }
}

runtime::Buffer pack_panels(const ir::ConvLayer& conv, const ConvProblem& problem, int quad_step,
                            runtime::WeightCache& cache) {
  const ConvShape& shape = problem.shape;
  const std::string format =
      fmt::format("cuda panels 1 {} {} {}", shape.span.value(), quad_step, problem.tap_key());
  return cache.packed(format, conv.weights.digest, [&] {
    const WeightMatrix matrix(conv, problem, quad_step);
    std::vector<std::byte> panels;
    for (int depth = 0; depth < shape.depth(); depth += kPanelDepth)
      matrix.append_block(0, shape.padded_columns(), depth, kPanelDepth, panels);
    return panels;
  });
}

runtime::Buffer pack_alternating_panels(const ir::ConvLayer& first, const ir::ConvLayer& second,
                                        const ConvProblem& problem, int quad_step,
                                        runtime::WeightCache& cache) {
  const ConvShape& shape = problem.shape;
  const std::string format = fmt::format("cuda alternating panels 1 {} {} {} {}", shape.span.value(),
                                         quad_step, problem.tap_key(), first.weights.digest);
  return cache.packed(format, second.weights.digest, [&] {
    const std::array matrices{WeightMatrix(first, problem, quad_step),
                              WeightMatrix(second, problem, quad_step)};
    std::vector<std::byte> panels;
    for (int depth = 0; depth < shape.depth(); depth += kPanelDepth) {
      for (int column = 0; column < shape.columns; column += kFragmentColumns) {
        for (const WeightMatrix& matrix : matrices)
          matrix.append_block(column, kFragmentColumns, depth, kPanelDepth, panels);
      }
    }
    return panels;
  });
}

runtime::Buffer pack_channels_last(const ir::ConvLayer& conv, bool inputs_first, DType type,
                                   runtime::WeightCache& cache) {
  const std::string format = fmt::format("cuda channels last 1 {} {}", inputs_first, name_of(type));
  return cache.packed(format, conv.weights.digest, [&] {
    const ir::ConvGeometry& g = conv.geometry;
    const int64_t outer = inputs_first ? g.group_inputs() : g.group_outputs();
    const int64_t inner = inputs_first ? g.group_outputs() : g.group_inputs();
    const float* weights = conv.weights.tensor.values<float>().data();
    Tensor ordered(DType::Float32, {g.groups * outer * g.taps() * inner});
    float* next = ordered.values<float>().data();
    for (int64_t line = 0; line < g.groups * outer * g.taps(); ++line) {
      const int64_t tap = line % g.taps(), o = line / g.taps() % outer, group = line / g.taps() / outer;
      for (int64_t i = 0; i < inner; ++i)
        *next++ = weights[conv.weights.index(group, inputs_first ? i : o, inputs_first ? o : i, tap)];
    }
    const Tensor typed = cast(ordered, type);
    return std::vector(typed.bytes().begin(), typed.bytes().end());
  });
}

}  // namespace octavo::cuda
