#include <algorithm>
#include <array>

#include "backends/cpu/platform/caches.h"
#include "backends/cpu/training/kernels.h"
#include "base/parallel.h"
#include "expr/tile_moves.h"

namespace octavo::cpu {
namespace {

using namespace ir;
using namespace runtime;

// A task packs a panel of one right matrix as a convolution's weights are, and multiplies a band of the left
// matrix by it. That is read in place, whichever way it lies.
class BatchProductKernel final : public Kernel {
 public:
  BatchProductKernel(const Routines& routines, const NodeLayer& layer)
      : multiplier_(routines.float_dense),
        layer_(layer),
        form_(ops::BatchProduct::of(layer.node)),
        panel_columns_(multiplier_.lanes * multiplier_.panel_vectors),
        panels_(ceil_div(form_.columns, panel_columns_)),
        band_rows_(round_up(ceil_div(form_.rows, ceil_div(4 * workers_, form_.batch * panels_)), kBlockRows)),
        offsets_(form_.depth) {
    for (int64_t k = 0; k < form_.depth; ++k)
      offsets_[k] = static_cast<int32_t>(sizeof(float) * k * (form_.left_transposed ? form_.rows : 1));
  }

  size_t workspace_bytes() const override { return workers_ * panel_floats() * sizeof(float); }

  void run(const Launch& launch) const override {
    const int64_t bands = ceil_div(form_.rows, band_rows_);
    const auto task = [&](int64_t index, int worker) {
      const int64_t matrix = index / panels_ / bands, first = index / panels_ % bands * band_rows_;
      const int64_t column = index % panels_ * panel_columns_;
      float* panel = reinterpret_cast<float*>(launch.workspace) + worker * panel_floats();
      pack(launch.address<float>(layer_.inputs[1]) + matrix * form_.depth * form_.columns, column, panel);
      for (int64_t row = first; row < std::min(first + band_rows_, form_.rows); row += kBlockRows) {
        multiply(launch.address<float>(layer_.inputs[0]) + matrix * form_.rows * form_.depth, panel, row,
                 column, launch.address<float>(layer_.outputs[0]) + matrix * form_.rows * form_.columns);
      }
    };
    parallel_for(form_.batch * bands * panels_, task, workers_);
  }

 private:
  static constexpr int64_t kBlockRows = 48;

  int64_t panel_floats() const { return form_.depth * panel_columns_; }
  int64_t width_from(int64_t column) const { return std::min(panel_columns_, form_.columns - column); }

  void pack(const float* right, int64_t column, float* panel) const {
    const int64_t width = width_from(column), pitch = round_up(width, multiplier_.lanes);
    // Stale bytes could be denormal floats, which are slow.
    if (width < pitch) std::fill_n(panel, form_.depth * pitch, 0.0f);
    using Source = expr::Grid<const float>;
    expr::move_grid<float>(form_.right_transposed ? Source{right + column * form_.depth, 1, form_.depth}
                                                  : Source{right + column, form_.columns, 1},
                           {panel, pitch, 1}, form_.depth, width);
  }

  void multiply(const float* left, const float* panel, int64_t row, int64_t column, float* result) const {
    static constexpr std::array<int32_t, kChannelGroup> kZeros{};
    const int64_t count = std::min(kBlockRows, form_.rows - row), width = width_from(column);
    std::array<const uint8_t*, kBlockRows> sources;
    for (int64_t r = 0; r < count; ++r)
      sources[r] =
          reinterpret_cast<const uint8_t*>(left + (row + r) * (form_.left_transposed ? 1 : form_.depth));
    alignas(64) std::array<float, kBlockRows * kSumPitch> sums;
    float* to = result + row * form_.columns + column;
    multiplier_.multiply({.sources = sources.data(),
                          .row_count = count,
                          .offsets = offsets_.data(),
                          .steps = form_.depth,
                          .vectors = static_cast<int32_t>(ceil_div(width, multiplier_.lanes)),
                          .weights = reinterpret_cast<const int8_t*>(panel),
                          .initial = kZeros.data(),
                          .chunk_bytes = chunk_bytes_,
                          .later_weights = {panel},
                          .later_input = {panel},
                          .output = {to, 4 * form_.columns, 4 * width},
                          .sums = reinterpret_cast<int32_t*>(sums.data())});
    expr::move_grid<float, float>({sums.data(), kSumPitch, 1}, {to, form_.columns, 1}, count, width);
  }

  const Multiplier& multiplier_;
  const NodeLayer& layer_;
  ops::BatchProduct form_;
  int workers_ = thread_count();
  int64_t chunk_bytes_ = weight_chunk_bytes();
  int64_t panel_columns_, panels_, band_rows_;
  std::vector<int32_t> offsets_;
};

}  // namespace

bool suits_batch_product(const Program& /*program*/, const NodeLayer& layer) {
  const auto form = ops::BatchProduct::of(layer.node);
  // A multiplier's offsets have 32 bits.
  return std::min({form.batch, form.rows, form.columns, form.depth}) > 0 &&
         form.depth * (form.left_transposed ? form.rows : 1) <= INT32_MAX / 4;
}

KernelPointer make_batch_product(const Setting& setting, const NodeLayer& layer) {
  return std::make_unique<BatchProductKernel>(setting.routines, layer);
}

}  // namespace octavo::cpu
