#pragma once

#include "backends/cpu/simd/vector.h"
#include "ir/epilogue.h"

namespace octavo::cpu {
namespace {

OCTAVO_INLINE Floats floats(float value) { return splat<Floats>(value); }

/// NaN passes through.
OCTAVO_INLINE Floats clamp(Floats y, Floats low, Floats high) { return min(high, max(low, y)); }

OCTAVO_INLINE Floats magnitude(Floats y) { return Floats(Ints(y) & INT32_MAX); }

/// The lanes from `count` on are `filler`.
OCTAVO_INLINE Floats keep_first(Floats values, int64_t count, float filler) {
  static constexpr int32_t kLaneNumbers[]{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load<Ints>(kLaneNumbers) < static_cast<int32_t>(count) ? values : floats(filler);
}

/// The coefficient of the highest power comes first.
template <class... Rest>
OCTAVO_INLINE Floats polynomial(Floats x, float leading, Rest... rest) {
  Floats sum = floats(leading);
  ((sum = fma(sum, x, floats(rest))), ...);
  return sum;
}

/// 2^(factor * x) as two factors, for an exponent within 120 of 0. The relative error is under 2e-7.
struct PowerOfTwo {
  OCTAVO_INLINE PowerOfTwo(Floats x, float factor) {
    // This rounds the exponent, and leaves it in the low bits with a float's bias added.
    const Floats shift = floats(0x1.8p23f + 127), shifted = fma(x, floats(factor), shift);
    whole = Floats(Words(shifted) << 23);
    // The minimax polynomial on [-1/2, 1/2].
    fraction = polynomial(fma(x, floats(factor), shift - shifted), 1.32764719e-3f, 9.67554732e-3f,
                          5.55071332e-2f, 2.40221196e-1f, 6.93146967e-1f, 1.00000007f);
  }
  OCTAVO_INLINE Floats value() const { return whole * fraction; }
  OCTAVO_INLINE Floats plus_one() const { return fma(whole, fraction, floats(1)); }

  Floats whole, fraction;
};

constexpr float kLog2E = 1.44269504f, kSqrtTwoOverPi = 0.79788456f, kGeluCubic = 0.044715f;

/// exp(factor * y), kept between 2^-100 and 2^100 so that what follows meets no infinity and few denormals.
OCTAVO_INLINE PowerOfTwo exponential(Floats y, float factor) {
  const float limit = 100 / (__builtin_fabsf(factor) * kLog2E);
  return {clamp(y, floats(-limit), floats(limit)), factor * kLog2E};
}

/// 2^x to 8e-5 of itself, for x from -126 to 127. Above that it is at least 2^126.
OCTAVO_INLINE Floats rough_power_of_two(Floats x) {
  // Both polynomials are minimax, on [0, 1] and on [-1/2, 1/2].
#if defined(__AVX512F__)
  const Floats fraction = _mm512_reduce_ps(x, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
  return _mm512_scalef_ps(polynomial(fraction, 7.802452e-2f, 2.2606716e-1f, 6.9583354e-1f, 9.9992522e-1f), x);
#else
  x = clamp(x, floats(-126), floats(127));
  const Floats shift = floats(0x1.8p23f + 127), shifted = x + shift;
  return Floats(Words(shifted) << 23) *
         polynomial(x + (shift - shifted), 5.517167e-2f, 2.4261112e-1f, 6.9326099e-1f, 9.9992807e-1f);
#endif
}

OCTAVO_INLINE Floats tanh(Floats y) {
  // The quotient cancels near 0, where the series is good.
  const Floats series = y * polynomial(y * y, 62.0f / 2835, -17.0f / 315, 2.0f / 15, -1.0f / 3, 1.0f);
  return magnitude(y) < 0.25f ? series : 1.0f - 2.0f / exponential(y, 2).plus_one();
}

/// max(y, 0) - |y| P(N > |y|), with a polynomial for the logarithm of that normal tail: no division, and an
/// error under 1e-6.
template <bool kIsRough = false>
OCTAVO_INLINE Floats gelu(Floats y) {
  const Floats size = min(floats(10), magnitude(y));
  const Floats log_tail = polynomial(size, -4.92503821e-4f, 7.22960955e-3f, -5.22208415e-2f, -4.59526318e-1f,
                                     -1.15101810f, -1.00000328f);
  return fma(-size, kIsRough ? rough_power_of_two(log_tail) : PowerOfTwo(log_tail, 1).value(),
             max(Floats{}, y));
}

/// tanh(log(1 + e)) is n / (n + 2), where n = e (e + 2).
OCTAVO_INLINE Floats mish(Floats y) {
  const Floats e = exponential(min(floats(20), y), 1).value(), n = e * (e + 2.0f);
  return y * (n / (n + 2.0f));
}

struct HardSwishCurve {
  OCTAVO_INLINE Floats operator()(Floats y) const {
    return y * clamp(fma(y, floats(alpha), floats(beta)), Floats{}, floats(1));
  }
  float alpha, beta;
};

/// These three are good to about 1e-4 of their result, which moves one byte in a thousand by a step.
struct RoughSilu {
  OCTAVO_INLINE Floats operator()(Floats y) const {
    return rough_quotient(y, rough_power_of_two(y * -kLog2E) + 1.0f);
  }
};

struct RoughGelu {
  OCTAVO_INLINE Floats operator()(Floats y) const { return gelu<true>(y); }
};

struct RoughGeluTanh {
  OCTAVO_INLINE Floats operator()(Floats y) const {
    constexpr float kFactor = -2 * kSqrtTwoOverPi * kLog2E;
    return rough_quotient(y, rough_power_of_two(y * polynomial(y * y, kGeluCubic * kFactor, kFactor)) + 1.0f);
  }
};

/// Whether the activation is one that is common enough to have loops of its own, on its way to bytes.
inline bool has_curve(const ir::EpilogueArgs& args) {
  using enum ir::ActivationKind;
  const ir::ActivationKind kind = args.activation.kind;
  return (kind == HardSwish || kind == Silu || kind == Gelu || kind == GeluTanh) &&
         args.outputs[0].element != ir::Element::Float32 &&
         args.outputs[args.output_count - 1].element != ir::Element::Float32;
}

/// Calls body(curve), where curve(vector) is such an activation.
template <class Body>
OCTAVO_INLINE void with_curve(const ir::Activation& activation, const Body& body) {
  if (activation.kind == ir::ActivationKind::Silu) return body(RoughSilu{});
  if (activation.kind == ir::ActivationKind::Gelu) return body(RoughGelu{});
  if (activation.kind == ir::ActivationKind::GeluTanh) return body(RoughGeluTanh{});
  body(HardSwishCurve{activation.alpha, activation.beta});
}

/// ir::activate, for any kind but PRelu.
inline void activate(Floats* values, int64_t count, const ir::Activation& activation) {
  using enum ir::ActivationKind;
  const Floats alpha = floats(activation.alpha), beta = floats(activation.beta);
  const auto each = [=](auto function) __attribute__((always_inline)) {
    for (int64_t i = 0; i < count; ++i) values[i] = function(values[i]);
  };
  switch (activation.kind) {
    case Identity:
    case PRelu:
      return;
    case Clamp:
      return each([&](Floats y) { return clamp(y, alpha, beta); });
    case Leaky:
      return each([&](Floats y) { return y < 0 ? y * alpha : y; });
    case HardSigmoid:
      return each([&](Floats y) { return clamp(fma(y, alpha, beta), Floats{}, floats(1)); });
    case HardSwish:
      return each(HardSwishCurve{activation.alpha, activation.beta});
    case Sigmoid:
      return each([](Floats y) { return quotient(floats(1), exponential(y, -1).plus_one()); });
    case Tanh:
      return each([](Floats y) { return tanh(y); });
    case Silu:
      return each([](Floats y) { return quotient(y, exponential(y, -1).plus_one()); });
    case Gelu:
      return each([](Floats y) { return gelu(y); });
    case GeluTanh:
      return each([](Floats y) {
        return quotient(y,
                        exponential(y * polynomial(y * y, kGeluCubic, 1.0f), -2 * kSqrtTwoOverPi).plus_one());
      });
    case Mish:
      return each([](Floats y) { return mish(y); });
  }
}

}  // namespace
}  // namespace octavo::cpu
