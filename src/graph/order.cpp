#include "graph/order.h"

#include <algorithm>

#include "base/error.h"
#include "base/name_map.h"
#include "graph/index.h"

namespace octavo {

void sort_nodes(Graph& graph) {
  enum class Mark { New, Open, Placed };
  const GraphIndex index(graph);
  std::vector<Mark> marks(graph.nodes.size(), Mark::New);
  std::vector<size_t> order;
  // Depth first, on a stack of our own: a chain of nodes can be deeper than the call stack.
  std::vector<size_t> stack;
  for (size_t root = 0; root < graph.nodes.size(); ++root) {
    stack.push_back(root);
    while (!stack.empty()) {
      const size_t at = stack.back();
      if (marks[at] != Mark::New) {
        if (marks[at] == Mark::Open) order.push_back(at);
        marks[at] = Mark::Placed;
        stack.pop_back();
        continue;
      }
      marks[at] = Mark::Open;
      graph.nodes[at].for_each_read([&](const std::string& tensor) {
        const Node* producer = index.producer(tensor);
        if (!producer) return;
        const size_t position = index.position(*producer);
        if (marks[position] == Mark::Open) {
          fail_input("the graph has a cycle: {} depends on its own result through '{}'", producer->label(),
                     tensor);
        }
        if (marks[position] == Mark::New) stack.push_back(position);
      });
    }
  }
  std::vector<Node> sorted;
  sorted.reserve(order.size());
  for (const size_t position : order) sorted.push_back(std::move(graph.nodes[position]));
  graph.nodes = std::move(sorted);
}

void remove_unused(Graph& graph) {
  NameSet needed;
  for (const Port& output : graph.outputs) needed.insert(output.name);
  auto first_kept = graph.nodes.end();
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    Node& node = graph.nodes[i];
    if (std::ranges::none_of(node.outputs,
                             [&](const std::string& output) { return needed.contains(output); }))
      continue;
    node.for_each_read([&](const std::string& tensor) { needed.insert(tensor); });
    if (&*--first_kept != &node) *first_kept = std::move(node);
  }
  graph.nodes.erase(graph.nodes.begin(), first_kept);
  std::erase_if(graph.constants, [&](const auto& entry) { return !needed.contains(entry.first); });
}

}  // namespace octavo
