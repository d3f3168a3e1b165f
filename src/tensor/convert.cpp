#include "tensor/convert.h"

#include <cmath>
#include <cstring>
#include <limits>

#include "base/copy_bytes.h"
#include "tensor/dtype.h"
#include "tensor/half.h"
#include "tensor/shape.h"

namespace octavo {
namespace {

template <class To, class From>
To cast_element(From value) {
  if constexpr (std::is_same_v<From, Half>) {
    return cast_element<To>(to_float(value));
  } else if constexpr (std::is_same_v<To, Half>) {
    return to_half(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != 0;
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(value)) return 0;
    if (value <= static_cast<From>(Limits::lowest())) return Limits::lowest();
    return value >= static_cast<From>(Limits::max()) ? Limits::max() : static_cast<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

template <class T>
std::vector<T> converted_values(const Tensor& tensor) {
  const Tensor converted = cast(tensor, dtype_of<T>());
  const auto values = converted.values<T>();
  return {values.begin(), values.end()};
}

// Copies the box `shape`, read with `strides`, to consecutive elements. Returns the end of what it wrote.
template <size_t kSize>
std::byte* gather_box(const std::byte* from, std::byte* to, std::span<const int64_t> shape,
                      const int64_t* strides) {
  for (int64_t i = 0; i < shape[0]; ++i, from += strides[0] * kSize) {
    if (shape.size() > 1) {
      to = gather_box<kSize>(from, to, shape.subspan(1), strides + 1);
    } else {
      std::memcpy(to, from, kSize);
      to += kSize;
    }
  }
  return to;
}

}  // namespace

Tensor cast(const Tensor& tensor, DType type) {
  if (tensor.type() == type) return tensor;
  Tensor result(type, tensor.shape());
  dispatch_any(tensor.type(), [&]<class From>(From) {
    dispatch_any(type, [&]<class To>(To) {
      To* out = result.values<To>().data();
      for (const From value : tensor.values<From>()) *out++ = cast_element<To>(value);
    });
  });
  return result;
}

std::vector<float> to_floats(const Tensor& tensor) { return converted_values<float>(tensor); }

std::vector<int64_t> to_integers(const Tensor& tensor) { return converted_values<int64_t>(tensor); }

Tensor transpose(const Tensor& tensor, std::span<const int64_t> order) {
  const Shape input_strides = strides_of(tensor.shape());
  Shape shape, strides;
  for (const int64_t axis : order) {
    if (std::ssize(order) != tensor.rank() || axis < 0 || std::ranges::count(order, axis) != 1) {
      fail_input("the axis order is no permutation of the {} axes of {}", tensor.rank(),
                 format_shape(tensor.shape()));
    }
    shape.push_back(tensor.dim(axis));
    strides.push_back(input_strides[axis]);
  }
  if (tensor.rank() == 0) return tensor.clone();
  Tensor result(tensor.type(), shape);
  if (result.size() == 0) return result;
  dispatch_any(tensor.type(), [&]<class T>(T) {
    gather_box<sizeof(T)>(tensor.bytes().data(), result.bytes().data(), shape, strides.data());
  });
  return result;
}

Tensor concatenate(std::span<const Tensor> parts) {
  if (parts.empty()) fail_internal("nothing to concatenate");
  Shape shape = parts[0].shape();
  int64_t total = 0;
  for (const Tensor& part : parts) {
    total += part.dim(0);
    if (part.type() != parts[0].type() || part.rank() != parts[0].rank() ||
        !std::equal(shape.begin() + 1, shape.end(), part.shape().begin() + 1)) {
      fail_input("cannot join {} {} to {} {}", name_of(part.type()), format_shape(part.shape()),
                 name_of(parts[0].type()), format_shape(shape));
    }
  }
  shape[0] = total;
  Tensor result(parts[0].type(), shape);
  std::byte* out = result.bytes().data();
  for (const Tensor& part : parts) out = copy_bytes(part.bytes(), out);
  return result;
}

bool identical(const Tensor& a, const Tensor& b) {
  return a.type() == b.type() && a.shape() == b.shape() && a.size() == b.size() &&
         (a.size() == 0 || std::memcmp(a.bytes().data(), b.bytes().data(), a.byte_size()) == 0);
}

}  // namespace octavo
