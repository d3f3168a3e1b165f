// Translates the nodes in order, each by its rule, and then goes backwards from what the outputs and the
// other nodes need.

#include "passes/bounds/bound_shapes.h"

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "base/log.h"
#include "graph/qdq.h"
#include "passes/bounds/scope.h"
#include "passes/round.h"
#include "tensor/shape.h"

namespace octavo::passes {
namespace {

bool makes_count(const Node& node) {
  return node.op == "NonZero" || node.op == "NonMaxSuppression" ||
         (node.op == "If" && (std::ranges::any_of(node.subgraph("then_branch").nodes, makes_count) ||
                              std::ranges::any_of(node.subgraph("else_branch").nodes, makes_count)));
}

bool reads_any(const Node& node, const NameSet& tensors) {
  bool found = false;
  node.for_each_read([&](const std::string& tensor) { found = found || tensors.contains(tensor); });
  return found;
}

class Bounder {
 public:
  Bounder(Sweep& sweep, const PaddingBudget& budget)
      : sweep_(sweep), graph_(sweep.index.graph()), padded_(sweep.names, budget), scope_(sweep, padded_) {}

  Answer bound() && {
    translate_all();
    std::vector<const Node*> replaced = expose_what_is_needed();
    if (replaced.empty()) return {};
    // The new nodes name their own origins, so they take the place of only one old node.
    Patch last = std::move(padded_).patch();
    last.removed = {replaced.front()};
    replaced.erase(replaced.begin());
    Answer answer{{std::move(last)}};
    if (!replaced.empty()) answer.patches.push_back({std::move(replaced)});
    return answer;
  }

 private:
  template <class Work>
  bool succeeds(const Node& node, const Work& work) {
    const expr::Expr requirements = padded_.requirements;
    padded_.place = {&node};
    try {
      work();
      return true;
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::BadInput) throw;
      log_verbose("{} runs after the plan: {}", padded_.place.node->label(), error.what());
      padded_.requirements = requirements;
      return false;
    }
  }

  void translate_all() {
    const auto is_dynamic = [&](const std::string& tensor) {
      const ops::TensorType* type = sweep_.type(tensor, 0);
      return !tensor.empty() && (!type || !is_static(type->shape));
    };
    NameSet late;
    for (const Node& node : graph_.nodes) {
      const bool is_late = reads_any(node, late),
                 is_concerned = makes_count(node) || reads_any(node, translated_);
      const bool is_translated = !is_late && is_concerned && succeeds(node, [&] { scope_.translate(node); });
      if (!is_late && !is_concerned && std::ranges::none_of(node.outputs, is_dynamic)) continue;
      for (const std::string& output : node.outputs) {
        if (!output.empty()) (is_translated ? translated_ : late).insert(output);
      }
    }
  }

  // A reader after the plan is better served by the node itself than by a DQ's floats, which would hide that
  // it is quantized, or by a tensor that would be stored for it alone.
  bool try_to_expose(const Node& node, const NameSet& needed) {
    std::vector<std::pair<bounds::Ref, std::string>> wanted;
    for (const std::string& output : node.outputs) {
      if (!needed.contains(output)) continue;
      const bounds::Ref tensor = wanted.emplace_back(scope_.find(output), output).first;
      if (!sweep_.index.is_output(output) && (node.op == kDequantize || tensor->stored.empty())) return false;
    }
    if (!succeeds(node, [&] {
          for (const auto& [tensor, name] : wanted) padded_.store(*tensor);
        }))
      return false;
    for (const auto& [tensor, name] : wanted) padded_.expose(*tensor, name);
    return true;
  }

  // Returns the nodes that can go, from the last to the first.
  std::vector<const Node*> expose_what_is_needed() {
    NameSet needed;
    for (const Port& output : graph_.outputs) needed.insert(output.name);
    const auto is_translated = [&](const std::string& tensor) { return translated_.contains(tensor); };
    std::vector<const Node*> replaced;
    for (const Node& node : graph_.nodes | std::views::reverse) {
      if (std::ranges::any_of(node.outputs, is_translated) && try_to_expose(node, needed)) {
        replaced.push_back(&node);
      } else {
        node.for_each_read([&](const std::string& tensor) { needed.insert(tensor); });
      }
    }
    return replaced;
  }

  Sweep& sweep_;
  const Graph& graph_;
  bounds::PaddedGraph padded_;
  bounds::Scope scope_;
  NameSet translated_;
};

}  // namespace

void bound_shapes(Graph& graph, const PaddingBudget& budget) {
  if (std::ranges::none_of(graph.nodes, makes_count)) return;
  Round round(graph);
  round.ask([&sweep = round.sweep(), budget] { return Bounder(sweep, budget).bound(); },
            [](const Patch&) { return true; });
  std::move(round).finish();
}

}  // namespace octavo::passes
