#pragma once

// The internal operators that a training step is made of. They take FP32 tensors of static shapes, and no
// file can hold them. The gradient of each is made of the others.

#include <array>

#include "ops/operator.h"
#include "ops/training/opcode.h"
#include "ops/window.h"

namespace octavo::ops {

using Attributes = decltype(Node::attributes);

/// Any pointwise function. Its inputs are broadcast to `shape`, which is that of every output.
struct Formula {
  static constexpr const char* kOp = "octavo.Formula";
  /// A further attribute. Output i takes the memory of input overwrites[i], which nothing may read
  /// afterwards.
  static constexpr const char* kOverwrites = "overwrites";

  /// Operands are earlier instructions. That of an Input is the input's number, and that of a Constant its
  /// bits.
  struct Instruction {
    Opcode op = Opcode::Input;
    std::array<int32_t, 3> operands{};

    auto operator<=>(const Instruction&) const = default;
  };

  Shape shape;
  std::vector<Instruction> code;
  /// An instruction for each output.
  std::vector<int64_t> results;

  static Formula of(const Node& node);
  Attributes attributes() const;
};

/// The sums, or the largest elements, along some axes, which are kept with a length of 1.
struct Reduction {
  static constexpr const char* kOp = "octavo.Reduce";

  Shape axes;
  bool largest = false;

  static Reduction of(const Node& node);
  Attributes attributes() const;
};

/// The products of two equally high stacks of matrices, either of which may be stored transposed.
struct BatchProduct {
  static constexpr const char* kOp = "octavo.BatchProduct";

  int64_t batch = 1, rows = 1, columns = 1, depth = 1;
  bool left_transposed = false, right_transposed = false;

  static BatchProduct of(const Node& node);
  Attributes attributes() const;
};

/// A 2-D convolution ties three tensors together, and this computes any one from the other two: the output,
/// or the gradient of the input (a transposed convolution), or that of the weights.
struct Convolution {
  static constexpr const char* kOp = "octavo.Convolve";
  enum Part { Output, Input, Weights };

  Part result = Output;
  int64_t batch = 1, channels = 1, filters = 1, groups = 1;
  Window height, width;

  /// The node's inputs, in order.
  std::array<Part, 2> operands() const {
    return {result == Output ? Input : Output, result == Weights ? Input : Weights};
  }
  Shape shape_of(Part part) const;

  static Convolution of(const Node& node);
  Attributes attributes() const;
};

/// A 2-D max pool whose second output is the first tap that holds each maximum; and its gradient, which takes
/// that of the first output and those taps.
struct Pooling {
  static constexpr const char* kOp = "octavo.MaxPool";
  static constexpr const char* kGradientOp = "octavo.MaxUnpool";

  Window height, width;

  static Pooling of(const Node& node);
  Attributes attributes() const;
};

/// Null if there is none of that name.
const Operator* find_primitive(std::string_view name);

}  // namespace octavo::ops
