#pragma once

#include <limits>
#include <string>

#include "octavo/tensor.h"

namespace octavo::ir {

/// A position in Program::values.
using ValueId = int32_t;
inline constexpr ValueId kNoValue = -1;

/// Every buffer starts on this boundary, and has this many readable bytes after its end. A slice of a buffer
/// starts on a multiple of 16 bytes.
inline constexpr size_t kBufferAlignment = 256;

/// real = scale * (stored - zero_point)
struct Quantization {
  float scale = 1;
  int32_t zero_point = 0;

  bool operator==(const Quantization&) const = default;
};

/// A tensor of a concrete shape, as it lies in memory: a matrix whose columns are one axis, the channels, and
/// whose rows are all the other axes in their own order. With the last axis as channels and no padding, that
/// is ONNX's order; with axis 1 it is NHWC. Reshapes and transposes that keep the matrix cost nothing.
struct Value {
  /// The ONNX tensor that it holds. Several values may hold one tensor in different layouts.
  std::string name;
  DType type = DType::Float32;
  Shape shape;
  int64_t channel_axis = 0;
  /// Elements from one row to the next. Those past the channels hold anything.
  int64_t pitch = 1;

  Quantization quantization;
  /// No stored element is below it. Most activations have a floor, and so leave half of the bytes unused.
  float lowest = -std::numeric_limits<float>::infinity();

  /// For a view, the value that owns the memory, and the byte at which the view starts.
  ValueId base = kNoValue;
  size_t offset = 0;
  /// For a constant, its elements in ONNX's order.
  Tensor constant;

  int64_t channels() const { return shape.empty() ? 1 : shape[channel_axis]; }
  int64_t rows() const;
  /// As after a ReLU. Signed bytes can then be read as unsigned ones under 128.
  bool is_non_negative() const { return lowest >= 0; }
  /// The product of the dimensions after the channel axis: for NHWC, the rows of one image.
  int64_t inner_size() const;
  /// From one position of each axis to the next, in elements.
  Shape strides() const;
  size_t byte_size() const { return static_cast<size_t>(rows() * pitch) * size_of(type); }
  /// Whether the bytes are those of the ONNX tensor.
  bool is_plain() const;
};

/// A number that no element is below, once it is centred and multiplied by `scale`. It is at most 0, because
/// a layer may add padding.
double lowest_real(const Value& value, double scale);

/// A value in ONNX's order.
Value plain_value(std::string name, DType type, Shape shape);

/// A value in the layout that fast kernels use: `channel_axis` innermost, rows padded as padded_pitch says.
Value channel_value(std::string name, DType type, Shape shape, int64_t channel_axis);

/// Float rows are dense. 8-bit rows are a multiple of 16 bytes, the unit of vector loads and of TMA, except
/// that the few channels of an image take 4. A kernel may write anything into that padding, up to
/// Value::pitch.
int64_t padded_pitch(DType type, int64_t channels);

/// Between a value's bytes and the ONNX tensor that they hold. Slow: for tests and observers.
Tensor to_plain(const Value& value, const std::byte* bytes);
void from_plain(const Value& value, const Tensor& tensor, std::byte* bytes);

}  // namespace octavo::ir
