#pragma once

#include <cmath>
#include <cstdint>

#include "base/arithmetic.h"

namespace octavo::ops {

/// The scalar operations of a Formula, by their number of operands.
enum class Opcode : uint8_t {
  Input,
  Constant,

  /// Half to even. Its derivative is taken as 1: the straight-through estimator.
  Round,
  /// Its operand, with a derivative of 0.
  Detach,
  Exp,
  Log,
  Sqrt,
  Erf,
  Tanh,

  Add,
  Sub,
  Mul,
  Div,
  /// A tie goes to the second operand, and so does the gradient.
  Min,
  Max,
  /// 1 or 0.
  Less,
  Equal,
  Pow,

  /// The second operand where the first is not 0, and else the third.
  Select,
};

OCTAVO_HOST_DEVICE int operand_count(Opcode op) {
  return (op >= Opcode::Round) + (op >= Opcode::Add) + (op >= Opcode::Select);
}

/// The one definition, for host and device.
OCTAVO_HOST_DEVICE float compute(Opcode op, float a, float b, float c) {
  switch (op) {
    case Opcode::Input:
    case Opcode::Constant:
    case Opcode::Detach:
      return a;
    case Opcode::Round:
      return rintf(a);
    case Opcode::Exp:
      return expf(a);
    case Opcode::Log:
      return logf(a);
    case Opcode::Sqrt:
      return sqrtf(a);
    case Opcode::Erf:
      return erff(a);
    case Opcode::Tanh:
      return tanhf(a);
    case Opcode::Add:
      return a + b;
    case Opcode::Sub:
      return a - b;
    case Opcode::Mul:
      return a * b;
    case Opcode::Div:
      return a / b;
    case Opcode::Min:
      return a < b ? a : b;
    case Opcode::Max:
      return a > b ? a : b;
    case Opcode::Less:
      return a < b ? 1.0f : 0.0f;
    case Opcode::Equal:
      return a == b ? 1.0f : 0.0f;
    case Opcode::Pow:
      return powf(a, b);
    case Opcode::Select:
      return a != 0 ? b : c;
  }
  return a;
}

}  // namespace octavo::ops
