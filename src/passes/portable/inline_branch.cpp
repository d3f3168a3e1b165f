#include "passes/portable/rename.h"
#include "passes/portable/rewrites.h"

namespace octavo::passes {

Outcome inline_branch(const Node& node, Sweep& sweep) {
  if (node.op != "If") return NoMatch{};
  const Tensor* condition = sweep.value(node.inputs[0]);
  if (!condition) return Declined{"the condition is not constant"};
  Graph branch = node.subgraph(condition->values<bool>()[0] ? "then_branch" : "else_branch");

  // Branches of different nodes may use the same names.
  Renames renames;
  for (const auto& [name, tensor] : branch.constants) renames[name] = sweep.names.fresh(name);
  for (Node& inner : branch.nodes) {
    inner.origins.push_back(inner.name);
    inner.name = sweep.names.fresh(inner.name);
    for (const std::string& output : inner.outputs) {
      if (!output.empty()) renames[output] = sweep.names.fresh(output);
    }
  }
  rename_tensors(branch, renames);

  Patch patch{{&node}, std::move(branch.nodes), {branch.constants.begin(), branch.constants.end()}};
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.has_output(i)) patch.redirects[node.outputs[i]] = branch.outputs[i].name;
  }
  return patch;
}

}  // namespace octavo::passes
