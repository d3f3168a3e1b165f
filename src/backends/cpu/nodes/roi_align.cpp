// RoiAlign, with a task for each group of channels and box. A group's planes stay in the cache from box to
// box.

#include "backends/cpu/nodes/kernels.h"
#include "backends/cpu/nodes/tasks.h"
#include "base/error.h"

namespace octavo::cpu {
namespace {

class RoiAlignKernel final : public runtime::Kernel {
 public:
  RoiAlignKernel(const ir::NodeLayer& layer, const ir::RoiAlignForm& form) : layer_(layer), form_(form) {}

  void run(const runtime::Launch& launch) const override {
    const float *input = launch.address<float>(layer_.inputs[0]),
                *corners = launch.address<float>(layer_.inputs[1]);
    const std::byte* batch = launch.address(layer_.inputs[2]);
    auto* output = launch.address<float>(layer_.outputs[0]);
    const int64_t boxes = form_.is_counted ? *launch.address<int64_t>(layer_.inputs[3]) : form_.boxes,
                  box_size = form_.channels * form_.bins();
    std::fill(output + boxes * box_size, output + form_.boxes * box_size, 0.0f);
    for (int64_t index = 0; index < boxes; ++index) check_box(corners, batch, index);
    const int64_t groups = ceil_div(form_.channels, kChannels);
    share_items(boxes * groups, form_.bins() * kChannels * 4, [&](int64_t item, int) {
      const int64_t index = item % boxes;
      const auto box = form_.box(corners, batch, index);
      for (int row = 0; row < form_.output_height; ++row) {
        for (int column = 0; column < form_.output_width; ++column) {
          form_.pool<kChannels>(input, box, item / boxes * kChannels, row, column, output + index * box_size);
        }
      }
    });
  }

 private:
  // Planes whose size is a power of two share a set of the L1 cache, which has at least this many ways.
  static constexpr int kChannels = 8;

  void check_box(const float* corners, const std::byte* batch, int64_t index) const {
    const auto box = form_.box(corners, batch, index);
    if (box.is_too_large()) {
      const float* side = corners + 4 * index + (box.y.has_too_many_samples() ? 1 : 0);
      fail_input("{}: the region from {} to {} needs too many samples", layer_.node.label(), side[0],
                 side[2]);
    }
    if (box.image < 0) {
      fail_input("{}: index {} is outside an axis of {}", layer_.node.label(),
                 ir::load_wide<int64_t>(batch, form_.index_type, index), form_.images);
    }
  }

  const ir::NodeLayer& layer_;
  ir::RoiAlignForm form_;
};

}  // namespace

std::unique_ptr<runtime::Kernel> make_node_kernel(const ir::NodeLayer& layer, const ir::RoiAlignForm& form) {
  return std::make_unique<RoiAlignKernel>(layer, form);
}

}  // namespace octavo::cpu
