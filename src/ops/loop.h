#pragma once

#include "octavo/port.h"
#include "tensor/convert.h"

namespace octavo::ops {

/// A Loop takes a trip count, a condition and the carried values. Its body takes the same, with the
/// iteration's number first, and gives the condition, the carried values, and values to stack.
constexpr size_t kFirstCarried = 2;

/// Exporters declare the iteration's number and the condition as scalars or as vectors of one element.
inline Shape loop_control_shape(const Port& port) {
  return port.shape && port.shape->size() == 1 ? Shape{1} : Shape{};
}

template <class T>
Tensor loop_control(T value, const Port& port) {
  return make_scalar(value).reshaped(loop_control_shape(port));
}

}  // namespace octavo::ops
