#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#include "backends/cuda/imitation.h"
#include "backends/cuda/jit/nvrtc.h"
#include "backends/cuda/plan/device_spec.h"
#include "runtime/rated_device.h"

namespace octavo::cuda {

/// Throws a Device error that says what was being done.
void check(cudaError_t status, std::string_view action);

/// Owns a handle of CUDA's or of a library's, which is a pointer.
template <class Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

/// While it lives, the thread's CUDA calls go to `context`, and do not break a graph that the program is
/// capturing on some other stream. It then puts back what the thread had, which may be no context at all.
class [[nodiscard]] ContextScope {
 public:
  explicit ContextScope(CUcontext context);
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope();

 private:
  CUcontext previous_;
  CUstreamCaptureMode capture_mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

/// One GPU. Only a kernel that is being made or run may call its functions: planning reads the DeviceSpec
/// alone.
struct Device : DeviceSpec {
  /// Refuses a number that is neither kCurrentGpu nor a usable GPU's, saying why.
  explicit Device(int number);
  /// One that is only planned for. Whatever would touch it fails.
  explicit Device(DeviceSpec spec) : DeviceSpec(std::move(spec)) {}

  /// What generated kernels are compiled for.
  CodeTarget code_target() const {
    return hardware ? CodeTarget(code_version, hardware->compute_capability) : compute_capability;
  }
  bool is_present() const { return ordinal >= 0; }
  /// Every CUDA call is made within one. The back end opens it around each kernel's making, running and end.
  ContextScope enter() const;
  template <class Handle, class Destroy>
  Owned<Handle> own(Handle handle, Destroy destroy) const {
    return {handle, [context = context, destroy](Handle owned) {
              const ContextScope scope(context);
              destroy(owned);
            }};
  }
  /// Lifts the default limit on the dynamic shared memory of `kernel`.
  void allow_all_shared_memory(const void* kernel) const;
  /// The blocks of `kernel`, with no dynamic shared memory, that the multiprocessors hold at once.
  int resident_blocks(const void* kernel, int threads) const;

  int ordinal = -1;
  /// The GPU's primary context, which the rest of the process shares.
  CUcontext context = nullptr;
  /// The compute capability that the portable kernels were compiled for, as 75. The GPU's may be higher.
  int code_version = 0;
  /// Set if the GPU stands in for an older one, whose design the DeviceSpec then has.
  std::optional<Hardware> hardware;
  /// The spec's, but 0 where that had to assume.
  runtime::PeakRates peak_rates;
};

}  // namespace octavo::cuda
