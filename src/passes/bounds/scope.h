#pragma once

#include "passes/bounds/padded_graph.h"
#include "passes/sweep.h"

namespace octavo::passes::bounds {

/// The tensors of one graph as they are translated: the model's, or those of a body inside it.
class Scope {
 public:
  Scope(const Sweep& sweep, PaddedGraph& padded) : padded(padded), index_(sweep.index), sweep_(&sweep) {}
  /// For a subgraph of `owner`.
  Scope(const GraphIndex& body, const Node& owner, Scope& outer)
      : padded(outer.padded), index_(body), outer_(&outer), owner_(&owner) {}

  /// Refuses a tensor that is neither translated nor static.
  Ref find(const std::string& tensor);
  void bind(const std::string& tensor, Ref translation) { tensors_[tensor] = std::move(translation); }
  /// Binds the node's results, or refuses it.
  void translate(const Node& node);

  /// How many entries of the tensor's first axis anything can depend on.
  int64_t rows_needed(const std::string& tensor) const;

  PaddedGraph& padded;

 private:
  const Tensor* constant(const std::string& tensor) const;
  Shape constant_list(const Node& node, size_t input) const;
  int64_t rows_needed_by(const Node& reader) const;

  const GraphIndex& index_;
  const Sweep* sweep_ = nullptr;
  Scope* outer_ = nullptr;
  const Node* owner_ = nullptr;
  NameMap<Ref> tensors_;
};

}  // namespace octavo::passes::bounds
