#pragma once

#include <type_traits>

#include "base/error.h"
#include "octavo/tensor.h"

namespace octavo {

constexpr bool is_float(DType type) {
  return type == DType::Float32 || type == DType::Float16 || type == DType::Float64;
}

constexpr bool is_8_bit(DType type) { return type == DType::Int8 || type == DType::UInt8; }

/// Calls body(T{}) for whichever of Types `type` is, and refuses any other type.
template <class... Types, class Body>
void dispatch(DType type, Body&& body) {
  const bool found = ((type == dtype_of<Types>() && (body(Types{}), true)) || ...);
  if (!found) fail_input("{} tensors are not supported here", name_of(type));
}

template <class Body>
void dispatch_any(DType type, Body&& body) {
  dispatch<float, Half, double, int8_t, uint8_t, int16_t, uint16_t, int32_t, uint32_t, int64_t, uint64_t,
           bool>(type, body);
}

}  // namespace octavo
