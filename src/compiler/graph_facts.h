#pragma once

#include <set>
#include <string>
#include <unordered_map>

#include "graph/index.h"
#include "graph/qdq.h"
#include "ops/infer.h"
#include "passes/sweep.h"

namespace octavo::compiler {

using TensorNames = std::set<std::string, std::less<>>;

/// The questions that fusion asks of a graph whose shapes are all static.
class GraphFacts : public GraphIndex {
 public:
  /// `kept` tensors must exist in memory, in any layout, because someone will look at them.
  GraphFacts(const Graph& graph, const ops::TypeMap& types, const TensorNames& kept)
      : GraphIndex(graph), types_(&types), kept_(&kept) {}
  /// For a rewrite, whose sweep must hear of each size and constant that it reads.
  GraphFacts(const passes::Sweep& sweep, const TensorNames& kept)
      : GraphIndex(sweep.index), types_(&sweep.types()), kept_(&kept), sweep_(&sweep) {}

  const ops::TypeMap& types() const { return *types_; }
  const TensorNames& kept() const { return *kept_; }
  DType type(const std::string& tensor) const { return types_->at(tensor).type; }
  const Shape& shape(const std::string& tensor) const { return read(tensor, passes::kSizes).shape; }
  int64_t size(const std::string& tensor, int64_t axis) const {
    return read(tensor, passes::size_aspect(axis)).shape[axis];
  }
  int64_t rank(const std::string& tensor) const { return types_->at(tensor).rank(); }
  /// Whether fused layers can compute on it.
  bool is_real(const std::string& tensor) const;

  /// Whether anyone outside the graph needs it.
  bool is_exposed(std::string_view tensor) const { return is_output(tensor) || kept_->contains(tensor); }

  /// The elements of a constant, or of a DQ of constants; otherwise null.
  const Tensor* constant(const std::string& tensor) const;
  /// The same question, without computing the elements.
  bool is_constant(const std::string& tensor) const;

  /// The DQ that produces `tensor`, if a kernel can read its 8-bit input instead.
  const Node* foldable_dequantize(const std::string& tensor) const;

  /// Whether the tensor comes from such a DQ or from one of constants, which get no layer of their own.
  bool is_read_through(const std::string& tensor) const;

  /// The channel axis that the nearest layer downstream will want, or -1 if none cares.
  int64_t wanted_axis(const std::string& tensor, int depth = 6) const;

 private:
  const ops::TensorType& read(const std::string& tensor, passes::Aspects aspects) const {
    if (sweep_) sweep_->note(tensor, aspects);
    return types_->at(tensor);
  }

  const ops::TypeMap* types_;
  const TensorNames* kept_;
  const passes::Sweep* sweep_ = nullptr;
  mutable std::unordered_map<std::string, Tensor> dequantized_;
};

}  // namespace octavo::compiler
