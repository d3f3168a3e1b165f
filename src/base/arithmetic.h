#pragma once

// Marks a function that host and device code share.
#ifdef __CUDACC__
#define OCTAVO_HOST_DEVICE __host__ __device__ __forceinline__
#else
#define OCTAVO_HOST_DEVICE inline __attribute__((always_inline))
#endif

namespace octavo {

/// For a >= 0 and b > 0.
template <class A, class B>
OCTAVO_HOST_DEVICE constexpr auto ceil_div(A a, B b) {
  return (a + b - 1) / b;
}

template <class A, class B>
OCTAVO_HOST_DEVICE constexpr auto round_up(A a, B multiple) {
  return ceil_div(a, multiple) * multiple;
}

}  // namespace octavo
