#pragma once

// The little that the kernels' headers use of the standard library and of cuda.h. NVRTC has neither, and is
// given this file under each of their names.

using int8_t = signed char;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using int32_t = int;
using uint32_t = unsigned;
using int64_t = long;
using uint64_t = unsigned long;
using uintptr_t = unsigned long;

#define INT32_MAX 0x7fffffff
#define INFINITY __int_as_float(0x7f800000)

struct alignas(64) CUtensorMap {
  uint64_t opaque[16];
};

namespace std {

template <class T, size_t kSize>
struct array {
  T elements[kSize];

  constexpr const T& operator[](size_t index) const { return elements[index]; }
  static constexpr size_t size() { return kSize; }
};

template <bool kCondition, class Then, class Else>
struct conditional {
  using type = Then;
};
template <class Then, class Else>
struct conditional<false, Then, Else> {
  using type = Else;
};
template <bool kCondition, class Then, class Else>
using conditional_t = typename conditional<kCondition, Then, Else>::type;

template <class To, class From>
constexpr To bit_cast(const From& from) {
  return __builtin_bit_cast(To, from);
}

template <class T>
constexpr T min(T a, T b) {
  return b < a ? b : a;
}

template <class T>
constexpr T max(T a, T b) {
  return a < b ? b : a;
}

template <class T>
constexpr T clamp(T value, T low, T high) {
  return min(max(value, low), high);
}

template <class T>
T exchange(T& place, T value) {
  const T old = place;
  place = value;
  return old;
}

}  // namespace std
