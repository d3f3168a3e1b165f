#pragma once

#include <string>
#include <string_view>

#include "runtime/rates.h"

namespace octavo::cuda {

/// All that listing and pricing tactics may know of a GPU.
struct DeviceSpec {
  std::string name;
  /// As 75 for 7.5.
  int compute_capability = 0;
  /// Those that launches are planned for: all, unless OCTAVO_CUDA_MULTIPROCESSORS says fewer.
  int multiprocessors = 0;
  int shared_bytes_per_block = 0;
  int shared_bytes_per_multiprocessor = 0;
  int threads_per_multiprocessor = 0;
  /// Whether it runs the sm_90a code, which has wgmma and TMA. Later GPUs do not.
  bool runs_hopper_kernels = false;
  /// The highest clock, which it may not hold under load.
  double gigahertz = 0;
  double gigabytes_per_second = 0;
  /// The multiply-accumulates of one multiprocessor in a cycle: dense, and for FP16 with FP32 sums.
  int int8_macs = 0, fp16_macs = 0, fp32_macs = 0;

  /// Whether it has cp.async, which Turing lacks.
  bool has_async_copies() const { return compute_capability >= 80; }
  /// What a block costs beyond the shared memory that it asks for.
  int reserved_shared_bytes() const { return shared_bytes_per_multiprocessor - shared_bytes_per_block; }
  /// The most that each of several blocks on one multiprocessor may have.
  int shared_bytes_per_block_when(int blocks) const;
  /// The blocks that one multiprocessor has the threads and the shared memory for.
  int blocks_that_fit(int threads, int shared_bytes) const;
  double milliseconds(double cycles) const { return cycles / (1e6 * gigahertz); }
  /// Milliseconds for work that is spread evenly, of which a multiprocessor does `per_cycle`.
  double milliseconds(double work, double per_cycle) const {
    return milliseconds(work / per_cycle / multiprocessors);
  }
  double int8_tops() const { return 2e-3 * int8_macs * multiprocessors * gigahertz; }
  runtime::Rates rates() const;
};

/// The blocks that a multiprocessor of any design holds, if each thread has that many registers.
inline int blocks_with_registers(int threads, int registers) {
  return registers > 255 ? 0 : 65536 / threads / ((registers + 7) / 8 * 8);
}

/// Whether Octavo knows the rates of that design. Another is priced as the nearest earlier one.
bool is_known_design(int compute_capability);

/// Fills in all that follows from the design.
DeviceSpec make_spec(std::string name, int compute_capability, int multiprocessors, double gigahertz,
                     double gigabytes_per_second);

/// `name` is one of kGpuModels.
DeviceSpec spec_named(std::string_view name);

}  // namespace octavo::cuda
