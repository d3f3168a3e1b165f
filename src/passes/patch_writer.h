#pragma once

#include "passes/rewrite.h"
#include "tensor/convert.h"

namespace octavo::passes {

/// Adds nodes to a patch, named after one that it replaces. Each call returns the tensor that it made.
class PatchWriter {
 public:
  PatchWriter(Sweep& sweep, const Node& replaced) : sweep_(sweep), stem_(replaced.name) {}

  std::string constant(Tensor value) {
    return sweep_.add_constant(patch, stem_ + "/constant", std::move(value));
  }

  std::string add(const std::string& op, std::vector<std::string> inputs,
                  decltype(Node::attributes) attributes = {}) {
    return add({sweep_.names.fresh(stem_ + "/" + op), op, std::move(inputs), {}, std::move(attributes)});
  }
  /// The node keeps its name, and gets a new result.
  std::string add(Node node) {
    node.outputs = {sweep_.names.fresh(node.name + "/result")};
    return patch.added.emplace_back(std::move(node)).outputs[0];
  }
  std::string reshape(const std::string& tensor, const Shape& shape) {
    return add("Reshape", {tensor, constant(make_vector(shape))});
  }

  /// Gives the last node these results.
  Patch finish(std::vector<std::string> results) {
    patch.added.back().outputs = std::move(results);
    return std::move(patch);
  }

  Patch patch;

 private:
  Sweep& sweep_;
  std::string stem_;
};

}  // namespace octavo::passes
