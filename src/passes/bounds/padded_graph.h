#pragma once

#include "graph/patch.h"
#include "passes/bounds/bound_shapes.h"
#include "passes/bounds/symbolic.h"

namespace octavo::passes::bounds {

/// The static nodes that compute symbolic tensors at their capacities. Whatever cannot be done is refused as
/// bad input, and leaves at most some unused nodes behind.
class PaddedGraph {
 public:
  PaddedGraph(NameSource& names, const PaddingBudget& budget) : names_(names), budget_(budget) {}

  /// The circumstances of what is added.
  struct Place {
    /// The user's node that is being translated.
    const Node* node = nullptr;
    /// 0 where the user's graph would not run it: in the branch that is not taken, or after a loop's end.
    Expr is_reached = 1;
    /// All iterations of a loop are one expression, so nothing inside can be stored.
    bool is_in_loop = false;

    /// `value`, but the run fails, naming the node, if that is reached and `is_valid` is 0.
    Expr checked(const Expr& value, const Expr& is_valid, std::string_view complaint) const;
  };
  Place place;

  /// A static tensor that exists already.
  Ref adopt(const std::string& tensor, const ops::TensorType& type);
  Ref constant(Tensor value);
  /// A tensor that takes no node until it is stored.
  Ref define(DType type, Index shape, std::function<Expr(const Index&)> element);
  /// The same, stored at once unless it is better left an expression.
  Ref compute(DType type, Index shape, std::function<Expr(const Index&)> element);
  /// `tensor` with `filling` in its padding.
  Ref masked(const Ref& tensor, const Expr& filling);
  const std::string& store(Symbolic& tensor);

  /// Adds a node that reads the inputs at their capacities. Its results are static.
  Refs add(Node node, const Refs& inputs);
  /// The same for a new node that does the work of the user's, or a part of it.
  Refs add(const char* op, const Refs& inputs, size_t outputs = 1,
           decltype(Node::attributes) attributes = {});
  /// A static result of add(), as the tensor of which only `shape` is no padding.
  Ref narrowed(const Ref& padded, Index shape);

  /// The user's node, if that leaves padding where it is. `extents` gives a result's, from its shape at
  /// capacity.
  Refs apply(const Node& node, const Refs& inputs, const std::function<Index(const Shape&)>& extents);

  /// Gives a tensor its name in the user's graph, without its padding.
  void expose(Symbolic& tensor, const std::string& name);

  // A check inside an extent would keep it from being simplified and compared, so those are kept apart.

  /// The elements of a short tensor of integers. Their checks become requirements.
  Index parameters(const Symbolic& list);
  /// The run fails, naming the node, if that is reached and `is_valid` is 0.
  void require(const Expr& is_valid, std::string_view complaint);
  /// An extent that a parameter gives. A negative one fails the run.
  Expr checked_extent(const Expr& extent);
  /// It is 0, and holds the checks of all requirements so far. The next tensor that is exposed evaluates it.
  Expr requirements = 0;

  Patch patch() && { return std::move(patch_); }

 private:
  bool stays_expression(DType type, const Index& shape) const;
  std::string new_name(std::string_view part);
  Expr with_invariants_stored(const Expr& element, const Shape& capacity);
  Refs interpret(const Node& node, const Refs& inputs, const std::vector<Index>& shapes);

  NameSource& names_;
  PaddingBudget budget_;
  Patch patch_;
  /// The tensors that loads read, by Memory::id.
  std::vector<std::string> loaded_;
  NameSet exposed_;
};

/// What inference sees of the tensors at their capacities.
class CapacityTypes {
 public:
  explicit CapacityTypes(const Refs& tensors);
  CapacityTypes(const CapacityTypes&) = delete;
  CapacityTypes& operator=(const CapacityTypes&) = delete;

  ops::InputTypes types() const { return pointers_; }
  /// Refuses results whose shapes are not static.
  std::vector<ops::TensorType> results_of(const Node& node) const;

 private:
  std::vector<ops::TensorType> storage_;
  std::vector<const ops::TensorType*> pointers_;
};

}  // namespace octavo::passes::bounds
