#include "ops/elementwise.h"

namespace octavo::ops {
namespace {

int64_t checked_divisor(int64_t divisor) {
  if (divisor == 0) fail_input("an integer is divided by zero");
  return divisor;
}

// The lowest integer over -1 would trap, so -1 is a case of its own here and in Remainder.
struct Quotient {
  float operator()(float a, float b) const { return a / b; }
  int64_t operator()(int64_t a, int64_t b) const { return b == -1 ? Times()(a, b) : a / checked_divisor(b); }
};

// With the sign of the dividend.
struct Remainder {
  float operator()(float a, float b) const { return std::fmod(a, b); }
  int64_t operator()(int64_t a, int64_t b) const { return b == -1 ? 0 : a % checked_divisor(b); }
};

// With the sign of the divisor.
struct Modulus {
  template <class T>
  T operator()(T a, T b) const {
    const T remainder = Remainder()(a, b);
    return remainder != 0 && (remainder < 0) != (b < 0) ? remainder + b : remainder;
  }
};

struct Power {
  float operator()(float base, float exponent) const {
    return exponent == 2 ? base * base : std::pow(base, exponent);
  }
  int64_t operator()(int64_t base, int64_t exponent) const {
    if (exponent < 0 && base != 1 && base != -1) return 0;
    int64_t result = 1;
    for (auto bits = static_cast<uint64_t>(exponent); bits; bits >>= 1, base = Times()(base, base)) {
      if (bits & 1) result = Times()(result, base);
    }
    return result;
  }
};

// Folds any number of inputs from the left.
template <class Function>
void run_arithmetic(const Node&, Inputs inputs, Outputs outputs) {
  Tensor& y = outputs[0];
  if (inputs.size() == 1) copy_elements(inputs[0], y);
  for (size_t i = 1; i < inputs.size(); ++i) {
    dispatch<float, int64_t>(
        y.type(), [&]<class T>(T) { combine_elements<T>(i == 1 ? inputs[0] : y, inputs[i], y, Function()); });
  }
}

void run_mod(const Node& node, Inputs inputs, Outputs outputs) {
  (node.integer("fmod", 0) ? run_arithmetic<Remainder> : run_arithmetic<Modulus>)(node, inputs, outputs);
}

void run_mean(const Node& node, Inputs inputs, Outputs outputs) {
  run_arithmetic<Plus>(node, inputs, outputs);
  combine_elements<float>(outputs[0], make_scalar(static_cast<float>(inputs.size())), outputs[0], Quotient());
}

Types infer_pow(const Node&, InputTypes inputs) {
  return one_output(inputs[0]->type, broadcast_shapes(inputs[0]->shape, inputs[1]->shape));
}

void run_pow(const Node& node, Inputs inputs, Outputs outputs) {
  if (inputs[0].type() == inputs[1].type()) return run_arithmetic<Power>(node, inputs, outputs);
  Tensor result(DType::Float32, outputs[0].shape());
  combine_elements<float>(cast(inputs[0], DType::Float32), cast(inputs[1], DType::Float32), result, Power());
  copy_elements(cast(result, outputs[0].type()), outputs[0]);
}

template <class Function>
Operator arithmetic(std::string_view name, Arity inputs = {2, 2}) {
  return {.name = name,
          .inputs = inputs,
          .infer = infer_broadcast,
          .run = in_wide_types<run_arithmetic<Function>>,
          .accepts = Accepts::Numbers};
}

}  // namespace

std::vector<Operator> arithmetic_operators() {
  return {
      arithmetic<Plus>("Add"),
      arithmetic<Minus>("Sub"),
      arithmetic<Times>("Mul"),
      arithmetic<Quotient>("Div"),
      arithmetic<Plus>("Sum", {1, kVariadic}),
      arithmetic<Larger>("Max", {1, kVariadic}),
      arithmetic<Smaller>("Min", {1, kVariadic}),
      {.name = "Mean",
       .inputs = {1, kVariadic},
       .infer = infer_broadcast,
       .run = in_float<run_mean>,
       .accepts = Accepts::Floats},
      {.name = "Mod",
       .inputs = {2, 2},
       .attributes = {"fmod"},
       .infer = infer_broadcast,
       .run = in_wide_types<run_mod>,
       .accepts = Accepts::Numbers},
      {.name = "Pow",
       .inputs = {2, 2},
       .infer = infer_pow,
       .run = in_wide_types<run_pow>,
       .accepts = Accepts::Numbers},
  };
}

}  // namespace octavo::ops
