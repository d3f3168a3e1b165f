#pragma once

// The opcodes of a region on vectors. Unlike an epilogue's activations, these hold over the whole range of
// floats, infinities and NaN included.

#include <utility>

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

/// An operand's vectors. One that repeats along a row is a number in every lane.
template <bool kRepeats>
struct OperandCursor {
  OCTAVO_INLINE Floats take() {
    const Floats vector = kRepeats ? floats(*next) : load<Floats>(next);
    next += step;
    return vector;
  }

  const float* next;
  int64_t step;
};

/// The longer loop goes inside. A row's last vector may spill into the next row, so it is written before
/// that.
template <bool... kRepeats, size_t... kOperand, class Function>
__attribute__((noinline)) void sweep_tile(const expr::FloatStep& step, Function function,
                                          std::index_sequence<kOperand...>) {
  const int64_t rows = step.rows, columns = step.columns,
                vectors = static_cast<uint64_t>(columns + kLanes - 1) / kLanes;
  const expr::Grid<const float>* operands = step.operands;
  const auto line = [&](float* to, int64_t to_step, int64_t count, auto... cursors)
                        __attribute__((always_inline)) {
                          for (; count > 0; --count, to += to_step) store(to, function(cursors.take()...));
                        };
  if (rows > vectors) {
    for (int64_t at = (vectors - 1) * kLanes; at >= 0; at -= kLanes) {
      line(step.result + at, columns, rows,
           OperandCursor<kRepeats>{operands[kOperand].first + (kRepeats ? 0 : at),
                                   operands[kOperand].row_step}...);
    }
    return;
  }
  for (int64_t row = 0; row < rows; ++row) {
    line(step.result + row * columns, kLanes, vectors,
         OperandCursor<kRepeats>{operands[kOperand].first + row * operands[kOperand].row_step,
                                 kRepeats ? 0 : kLanes}...);
  }
}

/// Each choice of the operands that repeat has a loop of its own, which decides nothing.
template <size_t kOperands, bool... kRepeats, class Function>
OCTAVO_INLINE void apply_to_tile(const expr::FloatStep& step, Function function) {
  if constexpr (sizeof...(kRepeats) == kOperands) {
    sweep_tile<kRepeats...>(step, function, std::make_index_sequence<kOperands>());
  } else if (step.operands[sizeof...(kRepeats)].column_step == 0) {
    apply_to_tile<kOperands, kRepeats..., true>(step, function);
  } else {
    apply_to_tile<kOperands, kRepeats..., false>(step, function);
  }
}

inline void compute_floats(const expr::FloatStep& step) {
  using enum expr::Opcode;
#define OCTAVO_CASE(name, operands, meaning)                                                           \
  case name:                                                                                           \
    return apply_to_tile<operands>(                                                                    \
        step, [](Floats a, [[maybe_unused]] Floats b = Floats{}, [[maybe_unused]] Floats c = Floats{}) \
                  __attribute__((always_inline)) { return meaning; });
  switch (step.op) {
    OCTAVO_CASE(Abs, 1, magnitude(a))
    OCTAVO_CASE(Erf, 1, error_function(a))
    OCTAVO_CASE(Exp, 1, full_exponential(a))
    OCTAVO_CASE(Floor, 1, round_to_even(a) - (round_to_even(a) > a ? floats(1) : Floats{}))
    OCTAVO_CASE(Log, 1, logarithm(a))
    OCTAVO_CASE(Round, 1, round_to_even(a))
    OCTAVO_CASE(Sigmoid, 1, 1.0f / (1.0f + full_exponential(-a)))
    OCTAVO_CASE(Sqrt, 1, square_root(a))
    OCTAVO_CASE(Tanh, 1, tanh(a))
    OCTAVO_CASE(Add, 2, a + b)
    OCTAVO_CASE(Sub, 2, a - b)
    OCTAVO_CASE(Mul, 2, a * b)
    OCTAVO_CASE(Div, 2, a / b)
    OCTAVO_CASE(Min, 2, a == a ? min(a, b) : a)
    OCTAVO_CASE(Max, 2, a == a ? max(a, b) : a)
    OCTAVO_CASE(Less, 2, a < b ? floats(1) : Floats{})
    OCTAVO_CASE(Equal, 2, a == b ? floats(1) : Floats{})
    OCTAVO_CASE(Select, 3, a != 0 ? b : c)
    OCTAVO_CASE(Fma, 3, fma(a, b, c))
    OCTAVO_CASE(Saturate, 3, a == a ? to_floats(round_to_ints(clamp(a, b, c))) : Floats{})
    default:
      return expr::compute_floats_plainly(step);
  }
#undef OCTAVO_CASE
}

}  // namespace
}  // namespace octavo::cpu
