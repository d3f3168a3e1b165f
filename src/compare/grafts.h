#pragma once

#include <algorithm>
#include <set>
#include <span>

#include "compare/rewritten.h"
#include "graph/index.h"
#include "graph/names.h"

namespace octavo::comparison {

/// The INT8 layers of a Q/DQ model, cut out so that any of them can take its twin's place in the float model.
/// A layer is what `--keep-float` undoes: a node that reads a DQ, with the Q in front, its weights and its
/// bias; or a whole If or Loop with such nodes inside. The two models are matched by the names of their
/// tensors.
class Grafts {
 public:
  /// Both must outlive it.
  Grafts(const Graph& float_model, const Graph& quantized);

  size_t size() const { return layers_.size(); }
  bool has_bodies() const { return std::ranges::any_of(layers_, &Layer::is_body); }
  /// That of the ONNX node.
  const std::string& name(size_t layer) const { return layers_[layer].name; }

  /// The float model, with only the layers [first, last) in INT8.
  Graph with_only(size_t first, size_t last) const;

 private:
  struct Layer {
    std::string name;
    /// Of the quantized model, in order. The last one's result takes the place of `replaced`.
    std::vector<const Node*> nodes;
    std::string replaced;
    bool is_body = false;
  };

  bool is_shared(const std::string& tensor) const;
  std::vector<const Node*> chain_from(const Node& node, const std::set<const Node*>& taken) const;
  std::optional<Layer> cut_out(const std::vector<const Node*>& chain) const;
  const RewrittenTensor* map_of(const std::string& tensor) const;
  void graft(const Layer& layer, Graph& model, NameSource& names) const;
  void graft_body(const Layer& layer, Graph& model, NameSource& names) const;
  std::optional<Layer> cut_out_body(const Node& owner) const;

  const Graph& float_model_;
  const Graph& quantized_;
  GraphIndex float_index_, index_;
  std::vector<RewrittenTensor> maps_;
  std::vector<Layer> layers_;
};

}  // namespace octavo::comparison
