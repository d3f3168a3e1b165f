// The scatters copy the data, work out each update's target, and apply the updates. Each element of the
// result belongs to one task, which meets its updates in their order, so repeated indices need no lock and
// give the plain kernel's result. Tasks divide the rows of the updates and the columns of a slice. Where
// those are too few, they divide the table as well, and each passes over the updates that are not its own.

#include <atomic>
#include <bit>

#include "backends/cpu/nodes/kernels.h"
#include "backends/cpu/nodes/tasks.h"
#include "base/error.h"

namespace octavo::cpu {
namespace {

template <class Wide>
class ScatterKernel final : public runtime::Kernel {
  using Mode = ir::ScatterMode;

 public:
  ScatterKernel(const ir::NodeLayer& layer, const ir::ScatterForm& form)
      : layer_(layer), form_(form), strips_(ceil_div(form.updates.inner * form.width, kStrip)) {
    constexpr int64_t kWorthDividing = 1 << 15;
    if (form.updates.elements() * form.width >= kWorthDividing)
      parts_ = std::bit_floor<uint64_t>(ceil_div(thread_count(), form.updates.outer * strips_));
  }

  size_t workspace_bytes() const override {
    return form_.updates.elements() * sizeof(int64_t) +
           (form_.mode == Mode::Mean ? size() * sizeof(Tally) : 0);
  }

  void run(const runtime::Launch& launch) const override {
    auto* targets = reinterpret_cast<int64_t*>(launch.workspace);
    find_targets(launch.address(layer_.inputs[1]), targets);
    if (form_.mode == Mode::Mean) return average(launch, targets);
    launch.stream.upload(launch.address(layer_.outputs[0]),
                         {launch.address(layer_.inputs[0]), size() * ir::bytes_of(form_.type)});
    switch (form_.mode) {
      case Mode::Add:
        return update<Mode::Add>(launch, targets);
      case Mode::Multiply:
        return update<Mode::Multiply>(launch, targets);
      case Mode::Max:
        return update<Mode::Max>(launch, targets);
      case Mode::Min:
        return update<Mode::Min>(launch, targets);
      default:
        return update<Mode::Replace>(launch, targets);
    }
  }

 private:
  static constexpr int64_t kStrip = 256;
  // A mean's sum may not fit the result's type.
  struct Tally {
    Wide sum;
    int32_t updates;
  };

  int64_t size() const { return form_.slices * form_.width; }

  void find_targets(const std::byte* indices, int64_t* targets) const {
    const int64_t count = form_.updates.elements();
    if (count == 0) return;
    // Along the innermost axis the origin moves evenly, which spares its divisions.
    const int64_t length = form_.placed_count > 0 ? form_.placed[0].length : count,
                  stride = form_.placed[0].stride;
    const int64_t runs = ceil_div(length, kStrip);
    std::atomic<bool> failed = false;
    const auto find_run = [&](int64_t run, int) {
      const int64_t skipped = run % runs * kStrip, first = run / runs * length + skipped,
                    size = std::min(kStrip, length - skipped), origin = form_.origin(first);
      int64_t signs = 0;
      for (int64_t i = 0; i < size; ++i)
        signs |= targets[first + i] = form_.target(indices, first + i, origin + i * stride);
      if (signs < 0) failed = true;
    };
    share_items(count / length * runs, std::min(length, kStrip), find_run);
    if (!failed) return;
    const int64_t first = (std::find(targets, targets + count, -1) - targets) * form_.indexed_count;
    for (int i = 0; i < form_.indexed_count; ++i) {
      const auto index = ir::load_wide<int64_t>(indices, form_.index_type, first + i);
      if (const int64_t length = form_.indexed[i].length; ir::wrap_index(index, length) < 0)
        fail_input("{}: index {} is outside an axis of {}", layer_.node.label(), index, length);
    }
  }

  // Calls apply(an element of the table, its update).
  template <class Apply>
  void for_each_update(const runtime::Launch& launch, const int64_t* targets, const Apply& apply) const {
    const std::byte* updates = launch.address(layer_.inputs[2]);
    const ir::AxisRows rows = form_.updates;
    // One of the two factors is 1.
    const int64_t width = form_.width, across = rows.inner * width, parts = parts_;
    const auto task = [=, strips = strips_, type = form_.type](int64_t item, int) {
      const int64_t part = item % parts, first = item / parts % strips * kStrip,
                    outer = item / parts / strips, end = std::min(across, first + kStrip);
      const auto is_own = [&](int64_t target) { return (target * width / kStrip & (parts - 1)) == part; };
      const auto update_at = [&](int64_t at) { return ir::load_wide<Wide>(updates, type, at); };
      const auto apply_elements = [&](int64_t from, int64_t to) {
        for (int64_t at = from; at < to; ++at) {
          if (parts == 1 || is_own(targets[at])) apply(targets[at], update_at(at));
        }
      };
      const int64_t first_line = outer * rows.length, end_line = first_line + rows.length;
      if (width == 1 && across <= kStrip) return apply_elements(first_line * across, end_line * across);
      for (int64_t line = first_line; line < end_line; ++line) {
        if (width == 1) {
          apply_elements(line * across + first, line * across + end);
        } else if (const int64_t target = targets[line]; is_own(target)) {
          for (int64_t i = first; i < end; ++i) apply(target * width + i, update_at(line * width + i));
        }
      }
    };
    share_items(rows.outer * strips_ * parts, rows.length * std::min(across, kStrip), task);
  }

  template <Mode kMode>
  void update(const runtime::Launch& launch, const int64_t* targets) const {
    std::byte* table = launch.address(layer_.outputs[0]);
    for_each_update(launch, targets, [table, type = form_.type](int64_t at, Wide value) {
      ir::store_wide(table, type, at, ir::apply_update(kMode, ir::load_wide<Wide>(table, type, at), value));
    });
  }

  void average(const runtime::Launch& launch, int64_t* targets) const {
    const std::byte* data = launch.address(layer_.inputs[0]);
    std::byte* output = launch.address(layer_.outputs[0]);
    auto* tallies = reinterpret_cast<Tally*>(targets + form_.updates.elements());
    share_items(size(), 1,
                [&](int64_t at, int) { tallies[at] = {ir::load_wide<Wide>(data, form_.type, at), 0}; });
    for_each_update(launch, targets, [tallies](int64_t at, Wide value) {
      tallies[at] = {ir::wrapping_sum(tallies[at].sum, value), tallies[at].updates + 1};
    });
    share_items(size(), 1, [&](int64_t at, int) {
      ir::store_wide(output, form_.type, at, ir::scattered_mean(tallies[at].sum, tallies[at].updates));
    });
  }

  const ir::NodeLayer& layer_;
  ir::ScatterForm form_;
  int64_t strips_;
  /// Of the table: a power of two.
  int64_t parts_ = 1;
};

}  // namespace

std::unique_ptr<runtime::Kernel> make_node_kernel(const ir::NodeLayer& layer, const ir::ScatterForm& form) {
  return make_in_wide_type<ScatterKernel>(layer, form);
}

}  // namespace octavo::cpu
