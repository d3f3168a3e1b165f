#include <algorithm>
#include <array>

#include "backends/cpu/kernels.h"
#include "backends/cpu/region/finish_rows.h"
#include "base/parallel.h"
#include "base/transpose.h"
#include "runtime/loaded_epilogue.h"

namespace octavo::cpu {
namespace {

using namespace ir;
using namespace runtime;

class PointwiseKernel final : public Kernel {
 public:
  PointwiseKernel(const Setting& setting, const PointwiseLayer& layer)
      : routines_(setting.routines),
        input_id_(layer.input),
        input_(setting.program[layer.input]),
        output_(setting.program[layer.epilogue.outputs.at(0).value]),
        epilogue_(setting.program, layer.epilogue, setting.cache) {}

  void run(const Launch& launch) const override {
    const EpilogueArgs epilogue = epilogue_.bind(launch);
    OperandArgs input = operand_args(input_);
    input.data = launch.address(input_id_);
    const int64_t rows = output_.rows(), channels = output_.channels();
    if (rows == 0) return;
    if (input_.channels() == channels && input_.inner_size() == output_.inner_size())
      return finish_rows(routines_, epilogue, input, rows, channels);

    if (is_image_input(epilogue)) return quantize_image(epilogue, static_cast<const float*>(input.data));

    parallel_for(ceil_div(rows, kTileRows), [&](int64_t task) {
      const int64_t first = task * kTileRows, count = std::min(kTileRows, rows - first);
      if (input.element == Element::Float32) return transpose<float>(epilogue, input, first, count);
      transpose<uint8_t>(epilogue, input, first, count);
    });
  }

 private:
  static constexpr int64_t kTileRows = 64;

  bool is_image_input(const EpilogueArgs& epilogue) const {
    return input_.type == DType::Float32 && input_.is_plain() && output_.type != DType::Float32 &&
           output_.pitch == 4 && epilogue.output_count == 1 && epilogue.combine == Combine::None &&
           epilogue.activation.kind == ActivationKind::Identity;
  }

  void quantize_image(const EpilogueArgs& epilogue, const float* input) const {
    constexpr int64_t kTaskPixels = 4096;
    const int64_t plane = output_.inner_size(), channels = output_.channels(),
                  parts = ceil_div(plane, kTaskPixels);
    parallel_for(output_.rows() / plane * parts, [&](int64_t task) {
      const int64_t image = task / parts, first = task % parts * kTaskPixels;
      routines_.quantize_planes(epilogue, {input + image * channels * plane + first, plane, channels,
                                           image * plane + first, std::min(kTaskPixels, plane - first)});
    });
  }

  // For each row of a tile, its place in the output and where its first element is in the input.
  struct Tile {
    std::array<int64_t, kTileRows> rows, sources;
    int64_t channel_step;
  };

  // Rows are counted in the order that makes their sources neighbours.
  Tile locate(int64_t first, int64_t count) const {
    const bool from_plain = input_.is_plain();
    const Value& blocked = from_plain ? output_ : input_;
    const int64_t channels = blocked.channels(), inner = blocked.inner_size(), width = output_.channels();
    Tile tile;
    tile.channel_step = from_plain ? inner : input_.pitch;
    const int64_t period = from_plain ? inner : channels, lines = from_plain ? 1 : inner / width;
    for (int64_t i = 0, outer = first / period, at = first % period; i < count; ++i) {
      if (from_plain) {
        tile.rows[i] = first + i;
        tile.sources[i] = outer * channels * inner + at;
      } else {
        tile.rows[i] = (outer / lines * channels + at) * lines + outer % lines;
        tile.sources[i] = outer * width * input_.pitch + at;
      }
      if (++at == period) at = 0, ++outer;
    }
    return tile;
  }

  template <class T>
  void transpose(const EpilogueArgs& epilogue, const OperandArgs& input, int64_t first, int64_t count) const {
    constexpr int64_t kSide = Transposer<T>::kSide;
    const Tile tile = locate(first, count);
    // Zeros, because stale bytes could be denormal floats, which are slow.
    alignas(64) std::array<T, (kTileRows + kSide) * kChannelGroup> elements{};
    for (int64_t channel = 0; channel < output_.channels(); channel += kChannelGroup) {
      const int64_t width = std::min<int64_t>(kChannelGroup, output_.channels() - channel);
      // Rows with neighbouring sources go together. What a square writes below them, the next one overwrites.
      for (int64_t i = 0, end = 1; i < count; i = end++) {
        while (end < std::min(count, i + kSide) && tile.sources[end] == tile.sources[end - 1] + 1) ++end;
        const T* source = static_cast<const T*>(input.data) + tile.sources[i] + channel * tile.channel_step;
        for (int64_t c = 0; c < width; c += kSide) {
          Transposer<T>::transpose(source + c * tile.channel_step, tile.channel_step, width - c,
                                   &elements[i * kChannelGroup + c], kChannelGroup);
        }
      }
      routines_.finish(epilogue, {.sums = elements.data(),
                                  .pitch = kChannelGroup,
                                  .element = input.element,
                                  .zero_point = input.zero_point,
                                  .row_count = count,
                                  .rows = tile.rows.data(),
                                  .first_channel = channel,
                                  .channel_count = width});
    }
  }

  const Routines& routines_;
  ValueId input_id_;
  const Value& input_;
  const Value& output_;
  LoadedEpilogue epilogue_;
};

}  // namespace

KernelPointer make_pointwise(const Setting& setting, const PointwiseLayer& layer) {
  return std::make_unique<PointwiseKernel>(setting, layer);
}

}  // namespace octavo::cpu
