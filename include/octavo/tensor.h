#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace octavo {

enum class DType {
  Float32,
  Float16,
  Float64,
  Int8,
  UInt8,
  Int16,
  UInt16,
  Int32,
  UInt32,
  Int64,
  UInt64,
  Bool,
};

/// An IEEE 754 binary16 value, for storage only.
struct Half {
  uint16_t bits = 0;
};

template <class T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, float>)
    return DType::Float32;
  else if constexpr (std::is_same_v<T, Half>)
    return DType::Float16;
  else if constexpr (std::is_same_v<T, double>)
    return DType::Float64;
  else if constexpr (std::is_same_v<T, int8_t>)
    return DType::Int8;
  else if constexpr (std::is_same_v<T, uint8_t>)
    return DType::UInt8;
  else if constexpr (std::is_same_v<T, int16_t>)
    return DType::Int16;
  else if constexpr (std::is_same_v<T, uint16_t>)
    return DType::UInt16;
  else if constexpr (std::is_same_v<T, int32_t>)
    return DType::Int32;
  else if constexpr (std::is_same_v<T, uint32_t>)
    return DType::UInt32;
  else if constexpr (std::is_same_v<T, int64_t>)
    return DType::Int64;
  else if constexpr (std::is_same_v<T, uint64_t>)
    return DType::UInt64;
  else {
    static_assert(std::is_same_v<T, bool>, "no DType has this C++ type");
    return DType::Bool;
  }
}

size_t size_of(DType type);
/// NumPy's name for the type, such as "float32".
std::string_view name_of(DType type);

using Shape = std::vector<int64_t>;
/// Stands in a Shape for a dimension that is not known until the model runs.
inline constexpr int64_t kDynamic = -1;

/// A dense row-major array in host memory. Copies share their elements, as NumPy views do.
class Tensor {
 public:
  /// No tensor at all, as for an optional input that was left out.
  Tensor() = default;
  /// Allocates zeroed elements, aligned to 64 bytes.
  Tensor(DType type, Shape shape);
  /// Wraps memory that `owner` keeps alive. With no owner, the caller must.
  static Tensor wrap(DType type, Shape shape, void* data, std::shared_ptr<const void> owner = {});

  explicit operator bool() const { return present_; }
  DType type() const { return type_; }
  const Shape& shape() const { return shape_; }
  int64_t rank() const { return static_cast<int64_t>(shape_.size()); }
  /// The extent of an axis; negative axes count from the end.
  int64_t dim(int64_t axis) const;
  int64_t size() const { return size_; }
  size_t byte_size() const { return static_cast<size_t>(size_) * size_of(type_); }

  std::span<std::byte> bytes() { return {data_, byte_size()}; }
  std::span<const std::byte> bytes() const { return {data_, byte_size()}; }

  /// The elements. T must be the C++ type of type().
  template <class T>
  std::span<T> values() {
    expect_type(dtype_of<T>());
    return {reinterpret_cast<T*>(data_), static_cast<size_t>(size_)};
  }
  template <class T>
  std::span<const T> values() const {
    expect_type(dtype_of<T>());
    return {reinterpret_cast<const T*>(data_), static_cast<size_t>(size_)};
  }

  /// The same elements under another shape.
  Tensor reshaped(Shape shape) const;
  /// The entries [begin, end) of the first axis, sharing their elements.
  Tensor slice(int64_t begin, int64_t end) const;
  Tensor clone() const;

 private:
  void expect_type(DType type) const;

  DType type_ = DType::Float32;
  Shape shape_;
  int64_t size_ = 0;
  std::byte* data_ = nullptr;
  std::shared_ptr<const void> owner_;
  bool present_ = false;
};

/// Tensors and shapes by the name of a model's input or output.
using NamedTensors = std::map<std::string, Tensor>;
using NamedShapes = std::map<std::string, Shape>;

}  // namespace octavo
