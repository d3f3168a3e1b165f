#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "expr/index.h"
#include "graph/graph.h"
#include "graph/names.h"

namespace octavo::ops {

inline constexpr int64_t kUnknown = INT64_MIN;

/// What is known of a tensor before the model runs.
struct TensorType {
  DType type = DType::Float32;
  /// May hold kDynamic.
  Shape shape;
  /// Its elements, if they are known already.
  Tensor value;
  /// Where only some are known, as of a dynamic tensor's Shape: INT64 elements, with kUnknown for the rest.
  Tensor partial_value;

  int64_t rank() const { return static_cast<int64_t>(shape.size()); }
};

/// One entry an input of the node; null where an optional input is left out.
using InputTypes = std::span<const TensorType* const>;

/// How an operator takes part in quantization.
enum class Role {
  /// Runs in the type that the file gives it.
  Other,
  /// Multiplies input 0 by input 1 and accumulates: the work that INT8 is for.
  Product,
  /// Each element of its result is an element of input 0 (of any input, if it is variadic), so it commutes
  /// with per-tensor quantization. Operator::moves_only may narrow that by attribute.
  Movement,
  /// A Movement that leaves the row-major order of the elements as it is.
  View,
};

struct Arity {
  int least;
  int most;
};
inline constexpr int kVariadic = 1 << 20;

/// The element types that an operator takes as its first input.
enum class Accepts { Any, Numbers, Floats, Integers, Bools };

/// What an operator needs to bring one of its nodes up to date.
struct Upgrade {
  /// The file's.
  int64_t opset;
  Graph& graph;
  NameSource& names;
  /// The type of the node's first input; null if it is unknown.
  const TensorType* data;
};

/// One element of each input, broadcast. Integers are expr::Type::Integer, and an input left out is 0.
using Scalars = std::span<const expr::Expr>;
using ScalarFunction = expr::Expr(const Node& node, Scalars x);

class Reader;

/// All that Octavo knows about one operator. Its plain kernel, `run`, is its specification.
struct Operator {
  std::string_view name;
  Arity inputs{1, 1};
  Arity outputs{1, 1};
  /// The attributes that it reads. Any other fails the import.
  std::vector<std::string_view> attributes;

  /// Checks the node, and gives the type of each output; or no types, if not even their ranks can be known
  /// yet. It sets `value` only where that follows from shapes alone, as for Shape. Whatever it accepts, `run`
  /// must be safe on.
  std::vector<TensorType> (*infer)(const Node& node, InputTypes inputs) = nullptr;

  /// Fills `outputs`, which come allocated as `infer` said, with any contents. Where a shape depends on the
  /// data, they come absent and the kernel makes them. Captured tensors follow the node's own inputs.
  void (*run)(const Node& node, std::span<const Tensor> inputs, std::span<Tensor> outputs) = nullptr;

  Role role = Role::Other;
  /// For a Movement that is one only under some attributes, such as Resize.
  bool (*moves_only)(const Node& node) = nullptr;

  /// Multiply-accumulates, at static shapes, for a Product or a node with subgraphs.
  int64_t (*macs)(const Node& node, InputTypes inputs, const TensorType& output) = nullptr;

  /// Rewrites an imported node as nodes that are valid at opset 13, or at the file's if that is later, and
  /// whose meaning does not depend on the opset. An operator with no `infer` and `run` is always replaced.
  std::vector<Node> (*upgrade)(Node node, const Upgrade& upgrade) = nullptr;

  Accepts accepts = Accepts::Any;
  /// Whether its result may replace it when its inputs are constant.
  bool foldable = true;
  /// What ONNX allows and Octavo refuses, for the manual.
  std::string_view limits;

  /// Its meaning, if it can be part of a region: a function of its inputs' elements for one that is
  /// elementwise, and else the element of a result at an index. See ops/meaning.h.
  ScalarFunction* scalar = nullptr;
  expr::Expr (*element)(Reader& in, const expr::Index& at) = nullptr;
};

}  // namespace octavo::ops
