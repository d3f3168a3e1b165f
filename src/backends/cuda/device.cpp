#include "backends/cuda/device.h"

#include <algorithm>
#include <cstdlib>

#include "backends/cuda/driver.h"
#include "backends/cuda/kernels/pointwise.h"
#include "backends/cuda/loader.h"
#include "base/error.h"
#include "base/text.h"

#ifdef OCTAVO_HOPPER
#include "backends/cuda/hopper/pooled_stem.h"
#endif

namespace octavo::cuda {
namespace {

int count_devices() {
  int driver = 0, count = 0;
  cudaDriverGetVersion(&driver);
  if (driver == 0) fail_input("no NVIDIA driver is installed");
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorInsufficientDriver) {
    fail_input("the NVIDIA driver is too old: it supports CUDA {}.{}, and this build needs {}", driver / 1000,
               driver % 1000 / 10, CUDART_VERSION / 1000);
  }
  if (status != cudaSuccess) fail_input("no usable NVIDIA GPU: {}", cudaGetErrorString(status));
  return count;
}

int ordinal_of(int number) {
  const int count = count_devices();
  if (number == kCurrentGpu) check(cudaGetDevice(&number), "asking for the current GPU");
  if (number < 0 || number >= count)
    fail_input("there is no GPU {}: this machine has {}, numbered from 0", number, count);
  return number;
}

// The driver's own calls, since cudaSetDevice(0) on a thread that had no context would start GPU 0.
struct ThreadCalls {
  decltype(cuCtxGetCurrent)* get_context = driver_function<decltype(cuCtxGetCurrent)>("cuCtxGetCurrent");
  decltype(cuCtxSetCurrent)* set_context = driver_function<decltype(cuCtxSetCurrent)>("cuCtxSetCurrent");
  decltype(cuThreadExchangeStreamCaptureMode)* exchange_capture_mode =
      driver_function<decltype(cuThreadExchangeStreamCaptureMode)>("cuThreadExchangeStreamCaptureMode");
};

const ThreadCalls& thread_calls() {
  static const ThreadCalls calls;
  return calls;
}

CUcontext current_context() {
  CUcontext context = nullptr;
  thread_calls().get_context(&context);
  return context;
}

int limit_multiprocessors(int count) {
  const char* text = std::getenv("OCTAVO_CUDA_MULTIPROCESSORS");
  if (text == nullptr || *text == '\0') return count;
  const std::optional<int64_t> limit = parse_integer(text);
  if (!limit || *limit < 1) fail_input("OCTAVO_CUDA_MULTIPROCESSORS is '{}', not a positive number", text);
  return static_cast<int>(std::min<int64_t>(*limit, count));
}

// 0 if the device does not report it.
double attribute_of(int ordinal, cudaDeviceAttr which) {
  int value = 0;
  if (cudaDeviceGetAttribute(&value, which, ordinal) != cudaSuccess) cudaGetLastError();
  return value;
}

// They have no PTX, so a driver that is told to compile all code from PTX cannot load them.
bool loads_hopper_kernels() {
#ifdef OCTAVO_HOPPER
  cudaFuncAttributes code{};
  if (cudaFuncGetAttributes(&code, pooled_stem_kernel().address) == cudaSuccess) return true;
  cudaGetLastError();
#endif
  return false;
}

}  // namespace

void check(cudaError_t status, std::string_view action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // So that a later call does not report it again.
  if (status == cudaErrorMemoryAllocation) fail_device("the GPU ran out of memory while {}", action);
  fail_device("CUDA failed while {}: {}", action, cudaGetErrorString(status));
}

// Destructors open scopes too, so a failure is left for the calls within to report.
ContextScope::ContextScope(CUcontext context) : previous_(current_context()) {
  const ThreadCalls& calls = thread_calls();
  calls.set_context(context);
  calls.exchange_capture_mode(&capture_mode_);
}

ContextScope::~ContextScope() {
  const ThreadCalls& calls = thread_calls();
  calls.exchange_capture_mode(&capture_mode_);
  calls.set_context(previous_);
}

Device::Device(int number) : ordinal(ordinal_of(number)) {
  const ContextScope restores(current_context());
  cudaError_t status = cudaSetDevice(ordinal);
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, ordinal), "reading the GPU's properties");
  const int capability = properties.major * 10 + properties.minor;
  if (capability < 75) {
    fail_input("the {} has compute capability {}.{}, and Octavo needs 7.5 or later", properties.name,
               properties.major, properties.minor);
  }

  // Estimates need some figure even where a device reports no clock, so those of a small GPU stand in.
  const double clock = attribute_of(ordinal, cudaDevAttrClockRate) / 1e6;
  const double bandwidth = 2 * attribute_of(ordinal, cudaDevAttrMemoryClockRate) *
                           attribute_of(ordinal, cudaDevAttrGlobalMemoryBusWidth) / 8 / 1e6;
  static_cast<DeviceSpec&>(*this) =
      make_spec(properties.name, capability, limit_multiprocessors(properties.multiProcessorCount),
                clock > 0 ? clock : 1.3, bandwidth > 0 ? bandwidth : 200);
  shared_bytes_per_block = static_cast<int>(properties.sharedMemPerBlockOptin);
  shared_bytes_per_multiprocessor = static_cast<int>(properties.sharedMemPerMultiprocessor);
  threads_per_multiprocessor = properties.maxThreadsPerMultiProcessor;
  hardware = imitate_if_asked(*this);
  peak_rates = {clock > 0 && is_known_design(capability) && !hardware ? int8_tops() : 0, bandwidth};

  cudaFuncAttributes code{};
  if (status == cudaSuccess) status = cudaFuncGetAttributes(&code, pointwise_kernel(1).address);
  if (status != cudaSuccess) fail_input("the {} cannot be used: {}", name, cudaGetErrorString(status));
  context = current_context();
  code_version = code.ptxVersion;
  if (code_version > compute_capability)
    fail_input("this build has no PTX for the {}: add {} to OCTAVO_CUDA_ARCHITECTURES", name,
               compute_capability);
  runs_hopper_kernels = runs_hopper_kernels && loads_hopper_kernels();
}

ContextScope Device::enter() const {
  if (!is_present()) fail_internal("the {} is only planned for, and cannot run anything", name);
  return ContextScope(context);
}

int Device::resident_blocks(const void* kernel, int threads) const {
  int blocks = 0;
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, threads, 0), "planning a launch");
  return std::min(blocks, blocks_that_fit(threads, 0)) * multiprocessors;
}

void Device::allow_all_shared_memory(const void* kernel) const {
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes_per_block),
        "configuring a kernel");
}

}  // namespace octavo::cuda
