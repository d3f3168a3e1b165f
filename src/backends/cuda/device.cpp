#include "backends/cuda/device.h"

#include <algorithm>
#include <cstdlib>

#include "backends/cuda/kernels/pointwise.h"
#include "base/error.h"
#include "base/text.h"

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

int limit_multiprocessors(int count) {
  const char* text = std::getenv("OCTAVO_CUDA_MULTIPROCESSORS");
  if (text == nullptr || *text == '\0') return count;
  const std::optional<int64_t> limit = parse_integer(text);
  if (!limit || *limit < 1) fail_input("OCTAVO_CUDA_MULTIPROCESSORS is '{}', not a positive number", text);
  return static_cast<int>(std::min<int64_t>(*limit, count));
}

}  // namespace

void check(cudaError_t status, std::string_view action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // So that a later call does not report it again.
  if (status == cudaErrorMemoryAllocation) fail_device("the GPU ran out of memory while {}", action);
  fail_device("CUDA failed while {}: {}", action, cudaGetErrorString(status));
}

Device::Device(int ordinal) : ordinal(ordinal) {
  const int count = count_devices();
  if (ordinal < 0 || ordinal >= count)
    fail_input("there is no GPU {}: this machine has {}, numbered from 0", ordinal, count);
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, ordinal), "reading the GPU's properties");
  name = properties.name;
  multiprocessors = limit_multiprocessors(properties.multiProcessorCount);
  shared_bytes_per_block = static_cast<int>(properties.sharedMemPerBlockOptin);
  if (properties.major * 10 + properties.minor < 75) {
    fail_input("the {} has compute capability {}.{}, and Octavo needs 7.5 or later", name, properties.major,
               properties.minor);
  }

  cudaFuncAttributes code{};
  cudaError_t status = cudaSetDevice(ordinal);
  if (status == cudaSuccess) status = cudaFuncGetAttributes(&code, pointwise_kernel(1).address);
  if (status != cudaSuccess) fail_input("the {} cannot be used: {}", name, cudaGetErrorString(status));
  code_version = code.ptxVersion;
}

void Device::make_current() const { check(cudaSetDevice(ordinal), "selecting the GPU"); }

bool Device::can_run(const void* kernel) const {
  make_current();
  cudaFuncAttributes code{};
  if (cudaFuncGetAttributes(&code, kernel) == cudaSuccess) return true;
  cudaGetLastError();
  return false;
}

int Device::resident_blocks(const void* kernel, int threads) const {
  make_current();
  int blocks = 0;
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, threads, 0), "planning a launch");
  return blocks * multiprocessors;
}

void Device::allow_all_shared_memory(const void* kernel) const {
  make_current();
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes_per_block),
        "configuring a kernel");
}

}  // namespace octavo::cuda
