#include <algorithm>
#include <atomic>

#include "backends/cuda/region/kernels.h"
#include "backends/cuda/region/schedule.h"
#include "backends/cuda/tactics.h"
#include "base/log.h"
#include "ir/region_form.h"
#include "runtime/weight_cache.h"

namespace octavo::cuda {
namespace {

class RegionKernel final : public runtime::Kernel {
 public:
  RegionKernel(const LayerCursor& cursor, runtime::WeightCache& cache, Seams seams) {
    const expr::Phases phases =
        kernel_regions(ir::region_form(cursor.program, cursor.program.layers[cursor.position]), seams);
    scratch_bytes_ = phases.scratch_bytes;
    for (const expr::Region& region : phases.regions) {
      auto generated = make_generated(cursor.device, region, cache);
      static std::atomic_flag told;
      if (!generated && !told.test_and_set())
        log_notice(
            "some layers are interpreted on the GPU, which is slow. Install NVRTC, or use an engine that was "
            "built for these shapes where it is installed.");
      kernels_.push_back(generated ? std::move(generated) : make_interpreted(region, cache));
    }
  }

  size_t workspace_bytes() const override { return scratch_bytes_; }

  std::vector<runtime::GeneratedCode> generated_code() const override {
    std::vector<runtime::GeneratedCode> all;
    for (const auto& kernel : kernels_) std::ranges::copy(kernel->generated_code(), std::back_inserter(all));
    return all;
  }

  void run(const runtime::Launch& launch) const override {
    for (const auto& kernel : kernels_) kernel->run(launch);
  }

 private:
  std::vector<std::unique_ptr<runtime::Kernel>> kernels_;
  size_t scratch_bytes_ = 0;
};

runtime::Tactic region_tactic(const LayerCursor& cursor, Seams seams) {
  return make_tactic<RegionKernel>(seams == Seams::Cut ? "region in parts" : "region", 1, cursor, seams);
}

// Tests cost instructions for each element and cuts cost launches, so the better way depends on the size.
// False if the layer is no such join.
bool offer_join(const LayerCursor& cursor, Tactics& tactics) {
  // One kernel for more would compile slowly, and soon have too many arguments.
  constexpr int64_t kLeastJoined = 3, kMostTested = 32;
  // Fitted on an H100 to YOLOX's head, which joins nine tensors.
  constexpr double kInstructionsPerTest = 16, kLaunchesOfPart = 2;
  const ir::Layer& layer = cursor.program.layers[cursor.position];
  if (!layer.as<ir::RegionLayer>() || std::ssize(layer.reads()) < kLeastJoined) return false;
  const expr::Region region = ir::region_form(cursor.program, layer);
  const int64_t joined = joined_tensors(region);
  const size_t parts = joined < kLeastJoined ? 1 : split_at_seams(region, SIZE_MAX).size();
  if (parts == 1) return false;

  const DeviceSpec& device = cursor.device;
  const double launches = kLaunchesOfPart * static_cast<double>(parts);
  tactics.push_back(priced(region_tactic(cursor, Seams::Cut), {.launches = launches}));
  if (joined > kMostTested) return true;
  const double tests_ms = device.milliseconds(
      kInstructionsPerTest * static_cast<double>(joined * region.rows() * region.row_length()),
      device.fp32_macs);
  const bool is_sooner = tests_ms < static_cast<double>(parts) * device.rates().launch_ms;
  tactics.insert(tactics.end() - is_sooner, priced(region_tactic(cursor, Seams::Tested), {tests_ms}));
  // Tactics are timed on noise, which is no valid index.
  tactics.back().is_worth_timing =
      std::ranges::none_of(region.roots(), [](const expr::Expr& root) { return root->has_checks; });
  return true;
}

}  // namespace

RegionMemories::RegionMemories(std::vector<expr::Memory> memories, runtime::WeightCache& cache)
    : memories_(std::move(memories)) {
  for (const expr::Memory& memory : memories_)
    tables_.push_back(memory.kind == expr::Memory::Kind::Table ? cache.copy_of(memory.table.bytes())
                                                               : runtime::Buffer{});
}

void RegionMemories::write_addresses(const runtime::Launch& launch, void** addresses) const {
  for (size_t i = 0; i < memories_.size(); ++i) {
    const expr::Memory& memory = memories_[i];
    addresses[i] = memory.kind == expr::Memory::Kind::Table     ? tables_[i].data()
                   : memory.kind == expr::Memory::Kind::Scratch ? launch.workspace + memory.id
                                                                : launch.addresses[memory.id];
  }
}

void offer_region(const LayerCursor& cursor, Tactics& tactics) {
  if (ir::has_region_form(cursor.program.layers[cursor.position]) && !offer_join(cursor, tactics))
    tactics.push_back(region_tactic(cursor, Seams::Tested));
}

}  // namespace octavo::cuda
