#include "inspect/body_records.h"

#include "base/error.h"
#include "compiler/stand_ins.h"
#include "graph/index.h"
#include "graph/qdq.h"
#include "graph/subgraphs.h"
#include "ops/loop.h"
#include "ops/product.h"

namespace octavo::inspection {
namespace {

// Those of a first turn. There are none for a branch that does not fit these shapes.
ops::TypeMap types_in(Graph body, const Node& owner, const ops::TypeMap& outer) try {
  const auto port_for = [&](const std::string& name, const std::string& given) -> Port {
    const auto found = outer.find(given);
    return found == outer.end() ? Port{name} : Port{name, found->second.type, found->second.shape};
  };
  for (size_t i = 0; i < body.inputs.size(); ++i) {
    Port& input = body.inputs[i];
    input = i < ops::kFirstCarried ? Port{input.name, input.type, ops::loop_control_shape(input)}
                                   : port_for(input.name, owner.inputs.at(i));
  }
  for (const std::string& name : owner.captures) {
    if (const auto found = outer.find(name); found != outer.end() && found->second.value) {
      body.constants.emplace(name, found->second.value);
    } else {
      body.inputs.push_back(port_for(name, name));
    }
  }
  return compiler::StandIns(body).types;
} catch (const Error& error) {
  if (error.kind() != Error::Kind::BadInput) throw;
  return {};
}

}  // namespace

std::vector<LayerRecord> body_records(const Node& owner, const ops::TypeMap& types) {
  std::vector<LayerRecord> records;
  for_each_subgraph(owner, [&](const std::string& attribute, const Graph& body) {
    if (!any_node_in(body, ops::is_product)) return;
    const ops::TypeMap inner = types_in(body, owner, types);
    const GraphIndex index(body);
    for (const Node& node : body.nodes) {
      std::ranges::move(body_records(node, inner), std::back_inserter(records));
      if (!ops::is_product(node)) continue;
      const bool is_int8 = node.has_input(1) && index.producer(node.inputs[0], kDequantize) &&
                           index.producer(node.inputs[1], kDequantize);
      records.push_back(
          {.name = node.name,
           .kind = node.op,
           .nodes = {node.name},
           .precision = is_int8 ? "int8" : "as written",
           .tactic = "chosen at run time",
           .macs = ops::macs_of(node, inner),
           .reason = fmt::format("it lies in the {} of '{}'{}", attribute, owner.name,
                                 is_int8 ? ", which is compiled when it first runs" : ", and has no Q/DQ")});
    }
  });
  return records;
}

}  // namespace octavo::inspection
