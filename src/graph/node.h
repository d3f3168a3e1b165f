#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "octavo/tensor.h"

namespace octavo {

struct Graph;

using Attribute = std::variant<int64_t, float, std::string, std::vector<int64_t>, std::vector<float>,
                               std::vector<std::string>, Tensor, std::shared_ptr<const Graph>>;

/// One ONNX operator. Tensors are referred to by name, and "" is an optional input or output left out.
struct Node {
  std::string name;
  /// "Conv" in ONNX's own domain; "domain.Name" in any other.
  std::string op;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::map<std::string, Attribute, std::less<>> attributes;
  /// Tensors of the enclosing graph that this node's subgraphs read.
  std::vector<std::string> captures;
  /// The nodes of the user's file that were folded into this one, besides `name`.
  std::vector<std::string> origins;

  bool has_input(size_t index) const { return index < inputs.size() && !inputs[index].empty(); }
  bool has_output(size_t index) const { return index < outputs.size() && !outputs[index].empty(); }
  bool has(std::string_view attribute) const { return attributes.contains(attribute); }

  // Attributes. One of the wrong type is refused, and so is a missing one that has no fallback.
  int64_t integer(std::string_view attribute) const;
  int64_t integer(std::string_view attribute, int64_t fallback) const;
  float real(std::string_view attribute, float fallback) const;
  std::string text(std::string_view attribute, std::string_view fallback) const;
  std::vector<int64_t> integers(std::string_view attribute, std::vector<int64_t> fallback = {}) const;
  std::vector<float> reals(std::string_view attribute, std::vector<float> fallback = {}) const;
  const Tensor& tensor(std::string_view attribute) const;
  const Graph& subgraph(std::string_view attribute) const;

  /// "Conv node 'stem'", to put in front of an error.
  std::string label() const;

  /// Calls visit(name) for each tensor that must exist before the node runs.
  template <class Visit>
  void for_each_read(Visit&& visit) const {
    for (const std::string& input : inputs) {
      if (!input.empty()) visit(input);
    }
    for (const std::string& capture : captures) visit(capture);
  }
};

}  // namespace octavo
