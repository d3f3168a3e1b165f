#pragma once

#include <string>

#include "base/name_map.h"
#include "ops/operator.h"

namespace octavo::ops {

using TypeMap = NameMap<TensorType>;

/// The types of the graph's inputs, constants and results. Dynamic dimensions flow through, small values are
/// computed, and a tensor whose rank cannot be known yet is left out. `outer` is what a subgraph captures.
TypeMap infer_types(const Graph& graph, TypeMap outer = {});

/// The two halves of infer_types: the types of inputs and constants, and then of one node's results.
void add_source_types(const Graph& graph, TypeMap& types);
void add_result_types(const Node& node, TypeMap& types);

/// Checks the node against its operator, and gives one type an output; or none, as Operator::infer may.
std::vector<TensorType> infer_node(const Node& node, InputTypes inputs);
/// The same, with the elements of small results where those follow.
std::vector<TensorType> infer_results(const Node& node, InputTypes inputs);

TensorType type_of(const Tensor& tensor);

/// A kernel's inputs as `infer` sees them, so that the two can share code.
class KnownInputs {
 public:
  explicit KnownInputs(std::span<const Tensor> inputs);
  KnownInputs(const KnownInputs&) = delete;
  KnownInputs& operator=(const KnownInputs&) = delete;

  InputTypes types() const { return pointers_; }

 private:
  std::vector<TensorType> storage_;
  std::vector<const TensorType*> pointers_;
};

/// The node's multiply-accumulates: 0 unless it is or holds a Product with static shapes.
int64_t macs_of(const Node& node, const TypeMap& types);
int64_t macs_of(const Graph& graph, const TypeMap& types);

}  // namespace octavo::ops
