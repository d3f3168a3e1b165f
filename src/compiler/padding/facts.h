#pragma once

#include "compiler/padding/proof.h"
#include "graph/index.h"

namespace octavo::compiler::padding {

/// Some position below a symbol, times a stride.
struct Coordinate {
  size_t symbol = 0;
  Size stride;

  bool operator==(const Coordinate&) const = default;
};
/// A sum of them, such as sequence * length + token. Empty if an integer is not known to be one.
using Offset = std::vector<Coordinate>;

/// What is known of a tensor at every shape.
struct Fact {
  std::vector<Extent> axes;
  /// The elements of a list of sizes, if any of them varies.
  std::vector<Size> sizes;
  /// What the elements are: one entry for all, or one for each position of the last axis, or none.
  std::vector<Offset> offsets;
  /// Whether it depends on the inputs' elements, and not on their shapes alone.
  bool reads_inputs = false;
  /// Whether its padding holds only copies of its other elements.
  bool pads_with_copies = false;
  /// Whether it follows a mask of ours, other than attention's. Its padding may then hold numbers that no
  /// input would give, such as the zeros that a convolution makes of zeros.
  bool follows_mask = false;
  /// Whether its padding may hold NaN or infinity, though its other elements do not.
  bool pads_with_nans = false;
  /// Whether all its elements are the same.
  bool is_uniform = false;
  /// Whether its shape or its elements may differ from cell to cell. They are known only for the last cell,
  /// so it must not meet any padding.
  bool follows_cells = false;

  bool has_padding() const;
  /// Whether padding leaves the other elements as they are. It changes sizes, and offsets whose strides vary.
  bool is_stable() const;
  SymbolicShape shape() const;
};

/// A node whose results are to be proved. What cannot be shown of its inputs is refused with a BadInput
/// error.
class Site {
 public:
  Site(const Node& proved, const GraphIndex& graph_index, const SymbolicInputs& symbolic,
       const NameMap<Fact>& facts, Proof& result)
      : node(proved),
        index(graph_index),
        symbols(result.symbols),
        cell(symbolic.cell),
        proof(result),
        facts_(facts) {}

  const Fact& fact(const std::string& tensor) const { return facts_.at(tensor); }
  const Fact& input(size_t position) const { return fact(node.inputs[position]); }
  /// An input that must be stable.
  const Fact& data(size_t position) const;
  /// The elements of an input that must be the same in every call.
  const Tensor& constant(size_t position) const;
  /// The elements of an input that must be constant, or sizes.
  std::vector<Size> sizes(size_t position) const;
  /// A result's type at the largest shapes.
  const ops::TensorType& result(size_t position = 0) const { return proof.types.at(node.outputs[position]); }

  /// Asks for the padding along an axis of an input to be replaced.
  void mask(size_t position, size_t axis, std::optional<float> fill) const;
  /// A symbol divided by a stride and rounded up, which is a number if the cells fix it.
  Size strided(size_t symbol, int64_t stride) const;

  const Node& node;
  const GraphIndex& index;
  const std::vector<Symbol>& symbols;
  const int64_t cell;
  Proof& proof;

 private:
  const NameMap<Fact>& facts_;
};

/// Gives the fact of each of the node's results, but for `reads_inputs`, `follows_mask` and `pads_with_nans`.
using Rule = std::vector<Fact>(const Site& site);

/// For arithmetic on a list of sizes. Null for an operator that has none.
Rule* find_size_rule(const Node& node);
/// For a node that reads a padded tensor, or takes its shape from sizes. Null likewise.
Rule* find_tensor_rule(const Node& node);
/// The part of `find_tensor_rule` for operators that compute.
Rule* find_arithmetic_rule(const Node& node);
/// For convolutions, pools and resizes, which that includes.
Rule window_rule, resize_rule;

/// Of a tensor that has no padding.
Fact fixed_fact(const Shape& shape);
/// Of a list of sizes with that shape.
Fact list_fact(const Shape& shape, std::vector<Size> sizes);

}  // namespace octavo::compiler::padding
