#include <atomic>

#include "backends/cpu/kernels.h"
#include "base/error.h"
#include "base/parallel.h"
#include "expr/tiles.h"
#include "ir/region_form.h"
#include "ops/weight_memo.h"

namespace octavo::cpu {
namespace {

// Most regions are the same at other input shapes, above all in a model that resizes its input.
std::shared_ptr<const expr::TilePlan> tile_plan_for(const expr::Region& region) {
  Shape words{std::ssize(region.outer), std::ssize(region.inner)};
  for (const Shape* extents : {&region.outer, &region.inner})
    words.insert(words.end(), extents->begin(), extents->end());
  for (const auto& [memory, offset, value] : region.stores) {
    words.insert(words.end(),
                 {static_cast<int64_t>(memory.kind), memory.id, static_cast<int64_t>(memory.type),
                  static_cast<int64_t>(offset->hash), static_cast<int64_t>(value->hash)});
  }
  return ops::remembered("tiles", hash_bytes(std::as_bytes(std::span(words))), {},
                         [&] { return expr::TilePlan(region); });
}

class RegionKernel final : public runtime::Kernel {
 public:
  RegionKernel(const Routines& routines, const expr::Region& region)
      : routines_(routines), plan_(tile_plan_for(region)) {
    for (const expr::TileProgram& program : plan_->programs)
      thread_bytes_ = std::max(thread_bytes_, program.thread_bytes());
  }

  size_t workspace_bytes() const override { return plan_->scratch_bytes + workers_ * thread_bytes_; }

  void run(const runtime::Launch& launch) const override {
    constexpr int64_t kTaskElements = 16384;
    std::atomic<const char*> complaint = nullptr;
    for (const expr::TileProgram& program : plan_->programs) {
      const int64_t tiles = program.tile_count(), share = program.tiles_for(kTaskElements);
      const auto task = [&](int64_t index, int worker) {
        if (const char* failure = program.run(
                index * share, std::min(tiles, (index + 1) * share), {launch.addresses, launch.workspace},
                launch.workspace + plan_->scratch_bytes + worker * thread_bytes_, routines_.tile_loops))
          complaint = failure;
      };
      parallel_for(ceil_div(tiles, share), task, workers_);
    }
    if (complaint) fail_input("{}", complaint.load());
  }

 private:
  const Routines& routines_;
  std::shared_ptr<const expr::TilePlan> plan_;
  size_t thread_bytes_ = 0;
  int workers_ = thread_count();
};

}  // namespace

KernelPointer make_region(const Setting& setting, const ir::Layer& layer) {
  return std::make_unique<RegionKernel>(setting.routines, ir::region_form(setting.program, layer));
}

}  // namespace octavo::cpu
