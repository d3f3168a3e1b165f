#pragma once

#include <string>

namespace octavo {

/// Where a model runs, and how.
struct DeviceOptions {
  /// "auto", "cpu", "cuda", "cuda:N" or "reference".
  std::string name = "auto";
  /// For the float layers on CUDA: "fp32", "fp16", or "auto", which follows the file except that attention
  /// is FP16. The CPU computes them in FP32. `quantize` writes them in this type, and takes "auto" as FP32.
  std::string float_type = "auto";
};

}  // namespace octavo
