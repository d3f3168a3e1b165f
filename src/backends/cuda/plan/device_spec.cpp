#include "backends/cuda/plan/device_spec.h"

#include <algorithm>

#include "backends/cuda/plan/gpu_models.h"
#include "base/arithmetic.h"
#include "base/error.h"

namespace octavo::cuda {
namespace {

// One multiprocessor. Its limits are from the CUDA programming guide's table of compute capabilities, and
// the rates are the published peaks over the clock and the count of multiprocessors.
struct Design {
  int compute_capability;
  int block_kibibytes, multiprocessor_kibibytes, threads;
  int int8_macs, fp16_macs, fp32_macs;
};

constexpr std::array<Design, 8> kDesigns{{
    {75, 64, 64, 1024, 1024, 512, 64},
    {80, 163, 164, 2048, 2048, 1024, 64},
    {86, 99, 100, 1536, 1024, 512, 128},
    {87, 163, 164, 1536, 2048, 1024, 128},
    {89, 99, 100, 1536, 1024, 512, 128},
    {90, 227, 228, 2048, 4096, 2048, 128},
    {100, 227, 228, 2048, 8192, 4096, 128},
    {120, 99, 100, 1536, 1024, 512, 128},
}};

// Shared memory is given out in units of this, and of half as much after Turing.
constexpr int kSharedUnit = 256;

}  // namespace

int DeviceSpec::shared_bytes_per_block_when(int blocks) const {
  return shared_bytes_per_multiprocessor / blocks / kSharedUnit * kSharedUnit - reserved_shared_bytes();
}

int DeviceSpec::blocks_that_fit(int threads, int shared_bytes) const {
  const int bytes = round_up(std::max(shared_bytes + reserved_shared_bytes(), 1), kSharedUnit);
  return std::min(threads_per_multiprocessor / round_up(threads, 32),
                  shared_bytes_per_multiprocessor / bytes);
}

// The shares are fitted to the H100's times in docs/figures.md.
runtime::Rates DeviceSpec::rates() const {
  constexpr double kShareOfArithmetic = 0.6, kShareOfBandwidth = 0.9, kInstructionsPerElement = 32;
  const double cycles = 1e6 * gigahertz * multiprocessors;
  return {
      .int8_macs = kShareOfArithmetic * cycles * int8_macs,
      .fp16_macs = kShareOfArithmetic * cycles * fp16_macs,
      .fp32_macs = kShareOfArithmetic * cycles * fp32_macs,
      .elements = cycles * fp32_macs / kInstructionsPerElement,
      .bytes = kShareOfBandwidth * 1e6 * gigabytes_per_second,
      // From Hopper on, a kernel starts while the one before it ends.
      .launch_ms = compute_capability >= 90 ? 0.0015 : 0.003,
      .branches = runtime::kMostBranches,
      // On Hopper an edge between branches costs under a microsecond, and assuming three loses 3% on DETR.
      .handover_ms = 0.001,
      .filling_ms = 0.015};
}

bool is_known_design(int compute_capability) {
  return std::ranges::count(kDesigns, compute_capability, &Design::compute_capability) > 0;
}

DeviceSpec make_spec(std::string name, int compute_capability, int multiprocessors, double gigahertz,
                     double gigabytes_per_second) {
  const Design* design = &kDesigns.front();
  for (const Design& known : kDesigns) {
    if (known.compute_capability <= compute_capability) design = &known;
  }
  // GeForce cards sum FP16 products in FP32 at half the rate.
  const bool is_geforce = name.find("GeForce") != std::string::npos;
  return {.name = std::move(name),
          .compute_capability = compute_capability,
          .multiprocessors = multiprocessors,
          .shared_bytes_per_block = design->block_kibibytes << 10,
          .shared_bytes_per_multiprocessor = design->multiprocessor_kibibytes << 10,
          .threads_per_multiprocessor = design->threads,
          .runs_hopper_kernels = compute_capability == 90,
          .gigahertz = gigahertz,
          .gigabytes_per_second = gigabytes_per_second,
          .int8_macs = design->int8_macs,
          .fp16_macs = design->fp16_macs / (is_geforce ? 2 : 1),
          .fp32_macs = design->fp32_macs};
}

DeviceSpec spec_named(std::string_view name) {
  const GpuModel* model = find_gpu_model(name);
  if (!model) fail_input("'{}' is not a GPU that Octavo can plan for", name);
  return make_spec(std::string(model->product), model->compute_capability, model->multiprocessors,
                   model->gigahertz, model->gigabytes_per_second);
}

}  // namespace octavo::cuda
