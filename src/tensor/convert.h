#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "octavo/tensor.h"

namespace octavo {

/// Converts as ONNX's Cast does; floats beyond an integer type saturate. Shares the elements if the type is
/// the same.
Tensor cast(const Tensor& tensor, DType type);

/// The elements, converted.
std::vector<float> to_floats(const Tensor& tensor);
std::vector<int64_t> to_integers(const Tensor& tensor);

/// Reorders axes as ONNX's Transpose does: axis i of the result is axis order[i] of the input.
Tensor transpose(const Tensor& tensor, std::span<const int64_t> order);

/// Joins tensors along their first axis.
Tensor concatenate(std::span<const Tensor> parts);

/// A tensor holding a copy of `values`.
template <class T>
Tensor make_tensor(Shape shape, const std::vector<T>& values) {
  Tensor tensor(dtype_of<T>(), {static_cast<int64_t>(values.size())});
  std::copy(values.begin(), values.end(), tensor.values<T>().begin());
  return tensor.reshaped(std::move(shape));
}

template <class T>
Tensor make_vector(const std::vector<T>& values) {
  return make_tensor({static_cast<int64_t>(values.size())}, values);
}

template <class T>
Tensor make_scalar(T value) {
  return make_tensor<T>({}, {value});
}

/// The same type, shape and bytes.
bool identical(const Tensor& a, const Tensor& b);

}  // namespace octavo
