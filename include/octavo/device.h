#pragma once

#include <string>

namespace octavo {

/// Where a model runs, and how.
struct DeviceOptions {
  /// "auto", "cpu", "cuda", "cuda:N" or "reference".
  std::string name = "auto";
  /// Float layers compute in FP32, except that "auto" lets attention on CUDA use FP16; "fp32" does not.
  std::string float_type = "auto";
};

}  // namespace octavo
