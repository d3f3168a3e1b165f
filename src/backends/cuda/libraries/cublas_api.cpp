#include "backends/cuda/libraries/cublas_api.h"

#include <map>
#include <mutex>

namespace octavo::cuda {

const Cublas& cublas() {
  static const Cublas library;
  return library;
}

void check_cublas(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS)
    fail_device("cuBLASLt failed: {}", cublas().cublasLtGetStatusString(status));
}

cublasLtHandle_t cublas_handle(const Device& device) {
  static std::mutex mutex;
  static std::map<int, cublasLtHandle_t> handles;
  const std::scoped_lock lock(mutex);
  cublasLtHandle_t& handle = handles[device.ordinal];
  if (!handle) check_cublas(cublas().cublasLtCreate(&handle));
  return handle;
}

}  // namespace octavo::cuda
