#pragma once

// What the users of cuBLASLt share.

#include <cublasLt.h>

#include "backends/cuda/libraries/library.h"
#include "base/error.h"

namespace octavo::cuda {

struct Cublas : Library {
  Cublas() : Library(fmt::format("libcublasLt.so.{}", CUBLAS_VER_MAJOR)) {}

  OCTAVO_LIBRARY_FUNCTION(cublasLtCreate);
  OCTAVO_LIBRARY_FUNCTION(cublasLtGetStatusString);
  OCTAVO_LIBRARY_FUNCTION(cublasLtMatmul);
  OCTAVO_LIBRARY_FUNCTION(cublasLtMatmulAlgoGetHeuristic);
  OCTAVO_LIBRARY_FUNCTION(cublasLtMatmulDescInit_internal);
  OCTAVO_LIBRARY_FUNCTION(cublasLtMatmulDescSetAttribute);
  OCTAVO_LIBRARY_FUNCTION(cublasLtMatmulPreferenceInit_internal);
  OCTAVO_LIBRARY_FUNCTION(cublasLtMatmulPreferenceSetAttribute);
  OCTAVO_LIBRARY_FUNCTION(cublasLtMatrixLayoutInit_internal);
  OCTAVO_LIBRARY_FUNCTION(cublasLtMatrixLayoutSetAttribute);
};

const Cublas& cublas();
void check_cublas(cublasStatus_t status);
/// One a GPU, shared by all threads, for as long as the process lasts.
cublasLtHandle_t cublas_handle(const Device& device);

}  // namespace octavo::cuda
