// Compaction, and non-maximum suppression with a task for each class. A class takes its candidates from a
// heap, since it is often full long before the last.

#include "backends/cpu/nodes/kernels.h"
#include "backends/cpu/nodes/tasks.h"

namespace octavo::cpu {
namespace {

class CompactKernel final : public runtime::Kernel {
 public:
  CompactKernel(const ir::NodeLayer& layer, const ir::CompactForm& form) : layer_(layer), form_(form) {}

  void run(const runtime::Launch& launch) const override {
    const auto* marks = launch.address<uint8_t>(layer_.inputs[0]);
    auto* positions = launch.address<int64_t>(layer_.outputs[0]);
    int64_t count = 0;
    for (int64_t i = 0; i < form_.length; ++i) {
      positions[count] = i;
      count += marks[i] != 0;
    }
    std::fill(positions + count, positions + form_.length, 0);
    *launch.address<int64_t>(layer_.outputs[1]) = count;
  }

 private:
  const ir::NodeLayer& layer_;
  ir::CompactForm form_;
};

class SuppressKernel final : public runtime::Kernel {
 public:
  SuppressKernel(const ir::NodeLayer& layer, const ir::SuppressForm& form) : layer_(layer), form_(form) {}

  void run(const runtime::Launch& launch) const override {
    std::vector<Shape> kept(form_.rows());
    share_items(form_.rows(), form_.boxes, [&](int64_t row, int) { kept[row] = kept_of(launch, row); });
    auto* result = launch.address<int64_t>(layer_.outputs[0]);
    std::fill_n(result, form_.capacity * ir::SuppressForm::kColumns, 0);
    int64_t count = 0;
    for (int64_t row = 0; row < form_.rows(); ++row) {
      for (const int64_t index : kept[row]) {
        if (count < form_.capacity) form_.write(result, count++, row, index);
      }
    }
    *launch.address<int64_t>(layer_.outputs[1]) = count;
  }

 private:
  Shape kept_of(const runtime::Launch& launch, int64_t row) const {
    const float *boxes = launch.address<float>(layer_.inputs[0]),
                *scores = launch.address<float>(layer_.inputs[1]) + row * form_.boxes;
    const int64_t most = std::min(*launch.address<int64_t>(layer_.inputs[2]), form_.row_capacity);
    const float most_overlap = *launch.address<float>(layer_.inputs[3]),
                least_score = *launch.address<float>(layer_.inputs[4]);
    std::vector<uint64_t> keys;
    for (int64_t i = 0; i < form_.boxes; ++i) {
      if (scores[i] > least_score) keys.push_back(ir::SuppressForm::key(scores[i], i));
    }
    std::ranges::make_heap(keys, std::greater());
    Shape kept;
    std::vector<ir::CornerBox> rivals;
    for (; !keys.empty() && std::ssize(kept) < most; keys.pop_back()) {
      std::ranges::pop_heap(keys, std::greater());
      const auto index = static_cast<uint32_t>(keys.back());
      const ir::CornerBox box = form_.box(boxes, row, index);
      if (std::ranges::any_of(rivals, [&](const auto& rival) { return box.overlaps(rival, most_overlap); }))
        continue;
      rivals.push_back(box);
      kept.push_back(index);
    }
    return kept;
  }

  const ir::NodeLayer& layer_;
  ir::SuppressForm form_;
};

}  // namespace

std::unique_ptr<runtime::Kernel> make_node_kernel(const ir::NodeLayer& layer, const ir::CompactForm& form) {
  return std::make_unique<CompactKernel>(layer, form);
}

std::unique_ptr<runtime::Kernel> make_node_kernel(const ir::NodeLayer& layer, const ir::SuppressForm& form) {
  return std::make_unique<SuppressKernel>(layer, form);
}

}  // namespace octavo::cpu
