#pragma once

#include <cuda_runtime_api.h>

#include <string>
#include <string_view>

namespace octavo::cuda {

/// Throws a Device error that says what was being done.
void check(cudaError_t status, std::string_view action);

/// One GPU, and what the code that was loaded for it can do.
struct Device {
  /// Refuses an ordinal that is not a usable GPU, saying why.
  explicit Device(int ordinal);

  void make_current() const;
  /// Whether this build holds code for `kernel` that the GPU can run.
  bool can_run(const void* kernel) const;
  /// Lifts the default limit on the dynamic shared memory of `kernel`.
  void allow_all_shared_memory(const void* kernel) const;
  /// The blocks of `kernel`, with no dynamic shared memory, that the multiprocessors hold at once.
  int resident_blocks(const void* kernel, int threads) const;
  /// The most that each of several blocks on one multiprocessor may have. Each costs 1 KiB more than it asks
  /// for.
  int shared_bytes_per_block_when(int blocks) const {
    return (shared_bytes_per_block + 1024) / blocks - 1024;
  }

  int ordinal = 0;
  std::string name;
  /// Those that launches are planned for: all, unless OCTAVO_CUDA_MULTIPROCESSORS says fewer.
  int multiprocessors = 0;
  int shared_bytes_per_block = 0;
  /// The compute capability that the portable kernels were compiled for, as 75. The GPU's may be higher.
  int code_version = 0;
};

}  // namespace octavo::cuda
