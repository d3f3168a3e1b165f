#pragma once

// A region's integer opcodes on vectors: the indices of gathers and samplers.

#include "backends/cpu/routines.h"
#include "backends/cpu/simd/vector.h"

namespace octavo::cpu {
namespace {

constexpr int kLongLanes = kVectorBytes / 8;
using Longs = int64_t __attribute__((vector_size(kVectorBytes)));
/// Their arithmetic wraps.
using LongWords = uint64_t __attribute__((vector_size(kVectorBytes)));
using HalfOfFloats = float __attribute__((vector_size(kVectorBytes / 2)));

/// `function` gives a vector of kLongLanes elements, of any type.
template <class Function>
OCTAVO_INLINE bool map_longs(const expr::IntegerStep& step, Function function) {
  Longs scalars[3];
  const char* next[3];
  int64_t steps[3];
  OCTAVO_UNROLL
  for (int i = 0; i < 3; ++i) {
    const auto [first, is_scalar] = step.operands[i];
    scalars[i] = splat<Longs>(load<int64_t>(first));
    next[i] = static_cast<const char*>(is_scalar ? &scalars[i] : first),
    steps[i] = is_scalar ? 0 : kVectorBytes;
  }
  auto* result = static_cast<char*>(step.result);
  for (int64_t left = step.count; left > 0; left -= kLongLanes) {
    const auto values = function(load<Longs>(next[0]), load<Longs>(next[1]), load<Longs>(next[2]));
    store(result, values);
    result += sizeof values, next[0] += steps[0], next[1] += steps[1], next[2] += steps[2];
  }
  return true;
}

/// expr::truncated.
inline bool truncate_floats(const float* from, int64_t* to, int64_t count) {
  for (int64_t at = 0; at < count; at += kLongLanes) {
    const auto a = load<HalfOfFloats>(from + at);
    const HalfOfFloats inside = (a > -0x1p63f) & (a < 0x1p63f) ? a : HalfOfFloats{};
    const Longs is_low = __builtin_convertvector(a <= -0x1p63f, Longs),
                is_high = __builtin_convertvector(a >= 0x1p63f, Longs);
    store(to + at, __builtin_convertvector(inside, Longs) | (is_low & INT64_MIN) | (is_high & INT64_MAX));
  }
  return true;
}

/// Whether it divides by one positive number, and all its numbers fit 31 bits without their signs.
inline bool divides_small_numbers(const expr::IntegerStep& step) {
  const auto* dividends = static_cast<const int64_t*>(step.operands[0].first);
  const auto divisor = load<int64_t>(step.operands[1].first);
  if (step.operands[0].is_scalar || !step.operands[1].is_scalar || divisor < 1) return false;
  const auto without_sign = [](auto a) __attribute__((always_inline)) { return a < 0 ? ~a : a; };
  Longs lanes{};
  int64_t bits = divisor, at = 0;
  for (; at + kLongLanes <= step.count; at += kLongLanes) lanes |= without_sign(load<Longs>(dividends + at));
  for (; at < step.count; ++at) bits |= without_sign(dividends[at]);
  for (int lane = 0; lane < kLongLanes; ++lane) bits |= lanes[lane];
  return bits <= INT32_MAX;
}

/// For such numbers, doubles give the exact quotient.
OCTAVO_INLINE Longs small_quotient(Longs a, Longs b) {
  using Doubles = double __attribute__((vector_size(kVectorBytes)));
  using HalfOfInts = int32_t __attribute__((vector_size(kVectorBytes / 2)));
  const auto widened = [](Longs x) {
    return __builtin_convertvector(__builtin_convertvector(x, HalfOfInts), Doubles);
  };
  return __builtin_convertvector(__builtin_convertvector(widened(a) / widened(b), HalfOfInts), Longs);
}

inline bool compute_integers(const expr::IntegerStep& step) {
  using enum expr::Opcode;
#define OCTAVO_CASE(name, meaning)                                                          \
  case name:                                                                                \
    return map_longs(step, [=](Longs a, [[maybe_unused]] Longs b, [[maybe_unused]] Longs c) \
                               __attribute__((always_inline)) { return meaning; });
  const auto factor = static_cast<uint64_t>(step.factor);
  if ((step.op == Div || step.op == Mod) && !divides_small_numbers(step)) return false;
  switch (step.op) {
    OCTAVO_CASE(Sum, LongWords(a) + LongWords(b) * factor)
    OCTAVO_CASE(Add, LongWords(a) + LongWords(b))
    OCTAVO_CASE(Mul, LongWords(a) * LongWords(b))
    OCTAVO_CASE(Div, small_quotient(a, b))
    OCTAVO_CASE(Mod, LongWords(a) - LongWords(small_quotient(a, b)) * LongWords(b))
    OCTAVO_CASE(Min, min(a, b))
    OCTAVO_CASE(Max, max(a, b))
    OCTAVO_CASE(Less, -(a < b))
    OCTAVO_CASE(Equal, -(a == b))
    OCTAVO_CASE(And, a & b)
    OCTAVO_CASE(Select, a != 0 ? b : c)
    OCTAVO_CASE(ToFloat, __builtin_convertvector(a, HalfOfFloats))
    case ToInteger:
      return truncate_floats(static_cast<const float*>(step.operands[0].first),
                             static_cast<int64_t*>(step.result), step.count);
    default:
      return false;
  }
#undef OCTAVO_CASE
}

}  // namespace
}  // namespace octavo::cpu
