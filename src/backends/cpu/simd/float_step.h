#pragma once

// The opcodes of a region on vectors. Unlike an epilogue's activations, these hold over the whole range of
// floats, infinities and NaN included.

#include "backends/cpu/routines.h"
#include "backends/cpu/simd/activation.h"

namespace octavo::cpu {
namespace {

OCTAVO_INLINE Floats with_sign_of(Floats size, Floats y) {
  return Floats((Ints(y) & INT32_MIN) | Ints(size));
}

/// Adding 2^23 leaves no bits for a fraction. Larger numbers have none anyway.
OCTAVO_INLINE Floats round_to_even(Floats y) {
  const Floats shift = with_sign_of(floats(0x1p23f), y);
  return magnitude(y) < 0x1p23f ? y + shift - shift : y;
}

/// The power of two is applied in two halves, so that it overflows and underflows where the result does.
OCTAVO_INLINE Floats full_exponential(Floats y) {
  const Floats x = clamp(y, floats(-104), floats(89)), shift = floats(0x1.8p23f);
  const Floats shifted = fma(x, floats(kLog2E), shift), whole = shifted - shift;
  // ln 2 in two parts, the first of which multiplies exactly.
  const Floats rest = fma(whole, floats(2.12194440e-4f), fma(whole, floats(-0.693359375f), x));
  const Floats series =
      polynomial(rest, 1.0f / 5040, 1.0f / 720, 1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1.0f, 1.0f);
  const Ints power = Ints(shifted) - Ints(shift), half = power >> 1;
  return series * Floats(Words(half + 127) << 23) * Floats(Words(power - half + 127) << 23);
}

/// Of a mantissa m near 1, by the series of 2 atanh((m - 1) / (m + 1)).
OCTAVO_INLINE Floats logarithm(Floats y) {
  const Floats normal = y < 0x1p-126f ? y * 0x1p24f : y;
  const Ints power = Ints(Words(normal) - Words(floats(0.70710678f))) >> 23;
  const Floats mantissa = Floats(Words(normal) - (Words(power) << 23)),
               s = (mantissa - 1.0f) / (mantissa + 1.0f);
  const Floats result = fma(to_floats(power) - (y < 0x1p-126f ? floats(24) : Floats{}), floats(0.693147181f),
                            s * polynomial(s * s, 2.0f / 9, 2.0f / 7, 2.0f / 5, 2.0f / 3, 2.0f));
  const Floats outside = y == 0 ? floats(-__builtin_inff()) : y < 0 ? floats(__builtin_nanf("")) : y;
  return (y > 0) & (y < __builtin_inff()) ? result : outside;
}

/// Abramowitz and Stegun's 7.1.26, with an error under 5e-7; and the series near 0, where that would cancel.
OCTAVO_INLINE Floats error_function(Floats y) {
  const Floats t = 1.0f / fma(magnitude(y), floats(0.3275911f), floats(1));
  const Floats tail = t *
                      polynomial(t, 1.061405429f, -1.453152027f, 1.421413741f, -0.284496736f, 0.254829592f) *
                      exponential(y * y, -1).value();
  const Floats series = y * 1.12837917f * polynomial(y * y, 1.0f / 216, -1.0f / 42, 0.1f, -1.0f / 3, 1.0f);
  return magnitude(y) < 0.35f ? series : with_sign_of(1.0f - tail, y);
}

inline void compute_floats(expr::Opcode op, const expr::FloatOperand* operands, float* result,
                           int64_t count) {
  using enum expr::Opcode;
  const auto each = [=](auto function) __attribute__((always_inline)) {
    const float *a = operands[0].data, *b = operands[1].data, *c = operands[2].data;
    const int a_step = operands[0].is_scalar ? 0 : kLanes, b_step = operands[1].is_scalar ? 0 : kLanes,
              c_step = operands[2].is_scalar ? 0 : kLanes;
    for (int64_t i = 0; i < count; i += kLanes, a += a_step, b += b_step, c += c_step)
      store(result + i, function(load<Floats>(a), load<Floats>(b), load<Floats>(c)));
  };
#define OCTAVO_CASE(name, meaning) \
  case name:                       \
    return each([](Floats a, [[maybe_unused]] Floats b, [[maybe_unused]] Floats c) { return meaning; });
  switch (op) {
    OCTAVO_CASE(Abs, magnitude(a))
    OCTAVO_CASE(Erf, error_function(a))
    OCTAVO_CASE(Exp, full_exponential(a))
    OCTAVO_CASE(Floor, round_to_even(a) - (round_to_even(a) > a ? floats(1) : Floats{}))
    OCTAVO_CASE(Log, logarithm(a))
    OCTAVO_CASE(Round, round_to_even(a))
    OCTAVO_CASE(Sigmoid, 1.0f / (1.0f + full_exponential(-a)))
    OCTAVO_CASE(Tanh, tanh(a))
    OCTAVO_CASE(Add, a + b)
    OCTAVO_CASE(Sub, a - b)
    OCTAVO_CASE(Mul, a * b)
    OCTAVO_CASE(Div, a / b)
    OCTAVO_CASE(Min, a == a ? min(a, b) : a)
    OCTAVO_CASE(Max, a == a ? max(a, b) : a)
    OCTAVO_CASE(Less, a < b ? floats(1) : Floats{})
    OCTAVO_CASE(Equal, a == b ? floats(1) : Floats{})
    OCTAVO_CASE(Select, a != 0 ? b : c)
    OCTAVO_CASE(Fma, fma(a, b, c))
    OCTAVO_CASE(Saturate, a == a ? to_floats(round_to_ints(clamp(a, b, c))) : Floats{})
    default:
      return expr::compute_floats_plainly(op, operands, result, count);
  }
#undef OCTAVO_CASE
}

}  // namespace
}  // namespace octavo::cpu
