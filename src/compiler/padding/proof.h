#pragma once

// Proves that a model may run on padded inputs. It follows the symbols through the graph, and shows of each
// tensor that its elements outside the padding are those that the unpadded inputs would give. Where padding
// would leak into them, as in a sum along the length, it says what must be masked. It refuses whatever it has
// no rule for.

#include "compiler/padding/extent.h"
#include "ops/infer.h"

namespace octavo::compiler::padding {

/// An input of a node whose padding along one axis must be replaced.
struct Mask {
  size_t input = 0;
  size_t axis = 0, symbol = 0;
  float fill = 0;
};

struct Proof {
  std::map<const Node*, std::vector<Mask>> masks;
  /// The products of attention's weights and values. Each must be fused into an attention layer, which gives
  /// 0 for a padded query whose every key is masked. A Softmax would give NaN, which no weight of 0 keeps
  /// out.
  std::vector<std::string> attention_products;
  /// In the order of the ports. Each axis is a number or a symbol.
  std::vector<SymbolicShape> outputs;
  /// At the largest shapes.
  ops::TypeMap types;
};

/// The graph is prepared. A BadInput error names the node at which the proof fails.
Proof prove(const Graph& graph, const SymbolicInputs& inputs);

}  // namespace octavo::compiler::padding
