#include "graph/patch.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "base/error.h"
#include "graph/names.h"
#include "graph/order.h"

namespace octavo {
namespace {

using Redirects = std::unordered_map<std::string, std::string>;

void inherit_origins(Patch& patch) {
  if (patch.added.empty()) return;
  Node& heir = patch.added.back();
  std::unordered_set<std::string> present(heir.origins.begin(), heir.origins.end());
  for (const Node& node : patch.added) present.insert(node.name);
  const auto inherit = [&](const std::string& name) {
    if (present.insert(name).second) heir.origins.push_back(name);
  };
  for (const Node* node : patch.removed) {
    inherit(node->name);
    for (const std::string& origin : node->origins) inherit(origin);
  }
}

std::string follow(Redirects& redirects, const std::string& tensor) {
  std::string target = tensor;
  for (auto step = redirects.find(target); step != redirects.end(); step = redirects.find(target))
    target = step->second;
  // Shorten the path, so that a long chain of redirects is walked once.
  for (auto step = redirects.find(tensor); step != redirects.end();)
    step = redirects.find(std::exchange(step->second, target));
  return target;
}

// Outputs and captured tensors are known by name outside the graph's own edges, so an Identity keeps the
// name.
void redirect(Graph& graph, Redirects& redirects) {
  std::vector<std::string> pinned;
  pinned.reserve(graph.outputs.size());
  for (const Port& output : graph.outputs) pinned.push_back(output.name);
  for (Node& node : graph.nodes) {
    for (std::string& input : node.inputs) input = follow(redirects, input);
    pinned.insert(pinned.end(), node.captures.begin(), node.captures.end());
  }
  NameSource names(graph);
  std::unordered_set<std::string> restored;
  for (const std::string& tensor : pinned) {
    if (!redirects.contains(tensor) || !restored.insert(tensor).second) continue;
    graph.nodes.push_back(
        {names.fresh(tensor + "/identity"), "Identity", {follow(redirects, tensor)}, {tensor}});
  }
}

}  // namespace

void apply_patches(Graph& graph, std::vector<Patch> patches) {
  std::vector<bool> removed(graph.nodes.size());
  std::vector<Patch*> placed_at(graph.nodes.size());
  Redirects redirects;
  for (Patch& patch : patches) {
    if (patch.removed.empty()) fail_internal("a patch removes no node");
    for (const Node* node : patch.removed) {
      const size_t position = node - graph.nodes.data();
      if (removed[position]) fail_internal("two patches remove {}", node->label());
      removed[position] = true;
    }
    placed_at[std::ranges::max(patch.removed) - graph.nodes.data()] = &patch;
    inherit_origins(patch);
    for (auto& [name, tensor] : patch.constants) graph.constants[name] = std::move(tensor);
    redirects.insert(patch.redirects.begin(), patch.redirects.end());
  }

  std::vector<Node> nodes;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    if (!removed[i]) nodes.push_back(std::move(graph.nodes[i]));
    if (placed_at[i]) std::ranges::move(placed_at[i]->added, std::back_inserter(nodes));
  }
  graph.nodes = std::move(nodes);
  if (!redirects.empty()) redirect(graph, redirects);
  sort_nodes(graph);
  remove_unused(graph);
}

}  // namespace octavo
