#pragma once

#include "backends/cpu/routines.h"
#include "backends/cpu/simd/activation.h"

namespace octavo::cpu {
namespace {

/// Adding 2^23 leaves no bits for a fraction. Larger numbers have none anyway.
OCTAVO_INLINE Floats round_to_even(Floats y) {
  const Floats shift = Floats((Ints(y) & INT32_MIN) | Ints(floats(0x1p23f)));
  return magnitude(y) < 0x1p23f ? y + shift - shift : y;
}

/// Abramowitz and Stegun's 7.1.26, with an error under 5e-7.
OCTAVO_INLINE Floats error_function(Floats y) {
  const Floats t = 1.0f / fma(magnitude(y), floats(0.3275911f), floats(1));
  const Floats tail = t *
                      polynomial(t, 1.061405429f, -1.453152027f, 1.421413741f, -0.284496736f, 0.254829592f) *
                      exponential(y * y, -1);
  return y < 0 ? tail - 1.0f : 1.0f - tail;
}

inline void compute_step(ops::Opcode op, const float* const* operands, float* result, int64_t count) {
  using enum ops::Opcode;
  const float *first = operands[0], *second = operands[1], *third = operands[2];
  const auto each = [=](auto function) __attribute__((always_inline)) {
    for (int64_t i = 0; i < count; i += kLanes)
      store(result + i, function(load<Floats>(first + i), load<Floats>(second + i), load<Floats>(third + i)));
  };
  const auto each_scalar = [=](auto function) __attribute__((always_inline)) {
    for (int64_t i = 0; i < count; i += kLanes) {
      Floats a = load<Floats>(first + i);
      for (int lane = 0; lane < kLanes; ++lane) a[lane] = function(a[lane], second[i + lane]);
      store(result + i, a);
    }
  };
  switch (op) {
    case Input:
    case Constant:
    case Detach:
      return each([](Floats a, Floats, Floats) { return a; });
    case Round:
      return each([](Floats a, Floats, Floats) { return round_to_even(a); });
    case Exp:
      return each([](Floats a, Floats, Floats) { return a < -69.0f ? Floats{} : exponential(a, 1); });
    case Log:
      return each_scalar([](float a, float) { return __builtin_logf(a); });
    case Sqrt:
      return each_scalar([](float a, float) { return __builtin_sqrtf(a); });
    case Erf:
      return each([](Floats a, Floats, Floats) { return error_function(a); });
    case Tanh:
      return each([](Floats a, Floats, Floats) { return tanh(a); });
    case Add:
      return each([](Floats a, Floats b, Floats) { return a + b; });
    case Sub:
      return each([](Floats a, Floats b, Floats) { return a - b; });
    case Mul:
      return each([](Floats a, Floats b, Floats) { return a * b; });
    case Div:
      return each([](Floats a, Floats b, Floats) { return a / b; });
    case Min:
      return each([](Floats a, Floats b, Floats) { return min(a, b); });
    case Max:
      return each([](Floats a, Floats b, Floats) { return max(a, b); });
    case Less:
      return each([](Floats a, Floats b, Floats) { return a < b ? floats(1) : Floats{}; });
    case Equal:
      return each([](Floats a, Floats b, Floats) { return a == b ? floats(1) : Floats{}; });
    case Pow:
      return each_scalar([](float a, float b) { return __builtin_powf(a, b); });
    case Select:
      return each([](Floats a, Floats b, Floats c) { return a != 0 ? b : c; });
  }
}

}  // namespace
}  // namespace octavo::cpu
