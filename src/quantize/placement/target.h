#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace octavo::quantization {

/// What the runtime that will read the file accepts, and what it needs in order to run it fast.
struct Target {
  /// Whose rules `inspect` checks.
  enum class Rules { None, TensorRt, OnnxRuntime };

  static Target parse(std::string_view name);

  std::string name;
  Rules rules = Rules::TensorRt;
  /// Whether activations may be unsigned, with a zero point.
  bool allows_zero_points = false;
  /// Whether weights must be written as floats on the grid, behind a Q as well as a DQ.
  bool needs_float_weights = false;
  /// Whether it has no FP16 flag and no calibrators, so that only the file chooses types and ranges.
  bool is_strongly_typed = false;
  /// Whether a convolution, an Add or a pool runs in INT8 only between DQs and a Q, with no epilogue. Biases
  /// are then INT32, and a ConvTranspose stays float.
  bool needs_quantized_results = false;
  /// Whether its kernels may add two neighbouring products in 16 bits, which saturate.
  bool adds_pairs_in_16_bits = false;
  /// Whether a table's DQ goes after its Gather, so that only the rows that are looked up become floats.
  bool gathers_bytes = false;
  /// Whether recipes are priced as ONNX Runtime's CPU provider runs them, and not as Octavo's engine does.
  /// INT8 gains so little there that the default budget of time never gives way.
  bool has_own_prices = false;
  /// The newest opset that all of its releases read, and that any does; 0 for no limit.
  int64_t newest_opset = 0, last_opset = 0;
  /// As a calibration cache's header gives it.
  std::string cache_version = "100001";
};

}  // namespace octavo::quantization
