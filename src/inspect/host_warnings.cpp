#include "inspect/host_warnings.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <map>
#include <set>

#include "base/text.h"
#include "inspect/layer_records.h"
#include "ops/body.h"

namespace octavo::inspection {
namespace {

// Nodes as "Softmax 'name'". One of each operator comes first, because only a few are shown.
class NodeList {
 public:
  explicit NodeList(const Graph& model) : user_nodes_(model) {
    for (const Node& node : model.nodes) operators_[node.name] = node.op;
  }

  void add(LayerRecord layer) {
    user_nodes_.filter(layer.nodes);
    const auto does_work = [&](const std::string& node) {
      const std::string op = operator_of(node);
      return op != "QuantizeLinear" && op != "DequantizeLinear";
    };
    if (std::ranges::any_of(layer.nodes, does_work)) std::erase_if(layer.nodes, std::not_fn(does_work));
    if (layer.nodes.empty() && listed_.insert(layer.name).second)
      made_up_.push_back(fmt::format("{} '{}'", layer.kind, layer.name));
    for (const std::string& node : layer.nodes) add(operator_of(node), node);
  }

  // Layers that the compiler added, such as changes of layout, are named only if nothing else can be.
  const std::vector<std::string>& labels() const { return labels_.empty() ? made_up_ : labels_; }

 private:
  // Empty for a node that was folded into another.
  std::string operator_of(const std::string& node) const {
    const auto found = operators_.find(node);
    return found == operators_.end() ? "" : found->second;
  }

  void add(const std::string& op, const std::string& node) {
    if (!listed_.insert(node).second) return;
    const bool leads = !op.empty() && leading_.insert(op).second;
    labels_.insert(leads ? labels_.begin() + std::ssize(leading_) - 1 : labels_.end(),
                   fmt::format("{}{}'{}'", op, op.empty() ? "" : " ", node));
  }

  UserNodes user_nodes_;
  std::map<std::string, std::string> operators_;
  std::set<std::string> listed_, leading_;
  std::vector<std::string> labels_, made_up_;
};

}  // namespace

std::vector<std::string> host_warnings(engine::Engine& engine, const std::vector<NamedShapes>& shapes) {
  const runtime::Backend& backend = engine.device()->backend();
  if (backend.kind() == "reference") return {};
  NodeList without_kernel(engine.graph()), in_tail(engine.graph()), choosing(engine.graph());
  std::set<std::string> compiled;
  for (const Node& node : engine.graph().nodes) {
    if (ops::has_quantized_body(node)) compiled.insert(node.name);
  }
  for (const NamedShapes& inputs : shapes) {
    const auto plan = engine.plan(inputs);
    for (const LayerRecord& layer : layer_records(*plan)) {
      if (layer.host_steps == 0) continue;
      const bool is_in_plan = layer.step < std::ssize(plan->steps);
      (compiled.contains(layer.name) ? choosing : is_in_plan ? without_kernel : in_tail).add(layer);
    }
  }
  std::vector<std::string> warnings;
  const auto warn = [&](const std::vector<std::string>& nodes, std::string_view cause) {
    if (nodes.empty()) return;
    warnings.push_back(fmt::format("{} {} {} on the slow reference kernel, because {}: {}", nodes.size(),
                                   nodes.size() == 1 ? "node will" : "nodes will",
                                   backend.is_host() ? "run" : "leave the GPU and run", cause,
                                   join_some(nodes)));
  };
  warn(without_kernel.labels(),
       backend.is_host() ? "the CPU has no fast one" : "the GPU has no kernel of its own");
  warn(in_tail.labels(), "a shape depends on the data");
  if (!backend.is_host() && !choosing.labels().empty())
    warnings.push_back(
        fmt::format("these nodes choose their branch or count their turns on the CPU, so their data leaves "
                    "the GPU around each run of a body: {}",
                    join_some(choosing.labels())));
  return warnings;
}

}  // namespace octavo::inspection
