#include "ops/elementwise.h"

namespace octavo::ops {
namespace {

template <const auto& kFunction, class T, class Result = T>
void run_unary(const Node&, Inputs inputs, Outputs outputs) {
  map_elements<T, Result>(inputs[0], outputs[0], kFunction);
}

template <const auto& kFunction>
void run_signed_unary(const Node& node, Inputs inputs, Outputs outputs) {
  (is_float(inputs[0].type()) ? run_unary<kFunction, float> : run_unary<kFunction, int64_t>)(node, inputs,
                                                                                             outputs);
}

template <const auto& kFunction>
Operator on_floats(std::string_view name) {
  return {.name = name,
          .infer = like_input,
          .run = in_float<run_unary<kFunction, float>>,
          .accepts = Accepts::Floats};
}

template <const auto& kFunction>
Operator on_numbers(std::string_view name) {
  return {.name = name,
          .infer = like_input,
          .run = in_wide_types<run_signed_unary<kFunction>>,
          .accepts = Accepts::Numbers};
}

constexpr auto kNeg = [](auto x) { return Times()(x, decltype(x){-1}); };
constexpr auto kAbs = [](auto x) { return std::signbit(x) ? kNeg(x) : x; };
constexpr auto kSign = [](auto x) -> decltype(x) { return x > 0 ? 1 : x < 0 ? -1 : x; };
constexpr auto kAcos = [](float x) { return std::acos(x); };
constexpr auto kAsin = [](float x) { return std::asin(x); };
constexpr auto kAtan = [](float x) { return std::atan(x); };
constexpr auto kCeil = [](float x) { return std::ceil(x); };
constexpr auto kCos = [](float x) { return std::cos(x); };
constexpr auto kErf = [](float x) { return std::erf(x); };
constexpr auto kExp = [](float x) { return std::exp(x); };
constexpr auto kFloor = [](float x) { return std::floor(x); };
constexpr auto kLog = [](float x) { return std::log(x); };
constexpr auto kReciprocal = [](float x) { return 1 / x; };
constexpr auto kRound = [](float x) { return std::rint(x); };
constexpr auto kSin = [](float x) { return std::sin(x); };
constexpr auto kSqrt = [](float x) { return std::sqrt(x); };
constexpr auto kTan = [](float x) { return std::tan(x); };
constexpr auto kTanh = [](float x) { return std::tanh(x); };

}  // namespace

std::vector<Operator> unary_operators() {
  return {
      on_numbers<kAbs>("Abs"),
      on_numbers<kNeg>("Neg"),
      on_numbers<kSign>("Sign"),
      on_floats<kAcos>("Acos"),
      on_floats<kAsin>("Asin"),
      on_floats<kAtan>("Atan"),
      on_floats<kCeil>("Ceil"),
      on_floats<kCos>("Cos"),
      on_floats<kErf>("Erf"),
      on_floats<kExp>("Exp"),
      on_floats<kFloor>("Floor"),
      on_floats<kLog>("Log"),
      on_floats<kReciprocal>("Reciprocal"),
      on_floats<kRound>("Round"),
      on_floats<kSin>("Sin"),
      on_floats<kSqrt>("Sqrt"),
      on_floats<kTan>("Tan"),
      on_floats<kTanh>("Tanh"),
  };
}

}  // namespace octavo::ops
