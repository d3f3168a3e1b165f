#include "compiler/fuse/lowering.h"

#include <algorithm>
#include <array>
#include <map>

#include "base/error.h"
#include "compiler/fuse/inliner.h"
#include "tensor/shape.h"

namespace octavo::compiler {
namespace {

using namespace ir;

// A node that none of these takes goes to the fuser.
constexpr std::array kLowerings{lower_primitive,     lower_product, lower_attention,
                                lower_batch_product, lower_norm,    lower_pool,
                                lower_resample,      lower_concat,  lower_pointwise};

void emit_node(const Node& node, ProgramBuilder& builder, Layer layer) {
  NodeLayer work{node};
  for (const auto* names : {&node.inputs, &node.captures}) {
    for (const std::string& input : *names)
      work.inputs.push_back(input.empty() ? kNoValue : builder.plain(input));
  }
  for (const std::string& output : node.outputs) {
    if (output.empty()) {
      work.outputs.push_back(kNoValue);
      continue;
    }
    Value value = builder.plain_layout(output);
    value.quantization = builder.quantization_of(output);
    work.outputs.push_back(builder.define(std::move(value)));
  }
  layer.macs = ops::macs_of(node, builder.facts().types());
  layer.work = std::move(work);
  builder.add(std::move(layer));
}

// Results with no elements take no work, but still need a layer to give them an address.
void emit_nothing(const Node& node, ProgramBuilder& builder, Layer layer) {
  RegionLayer work;
  for (const std::string& output : node.outputs) {
    if (!output.empty()) work.outputs.push_back(builder.define(builder.plain_layout(output)));
  }
  layer.work = std::move(work);
  builder.add(std::move(layer));
}

Group group_at(const Node& node, const NodeSet& claimed, ProgramBuilder& builder) {
  for (Lowering* lowering : kLowerings) {
    if (auto group = lowering(node, claimed, builder)) return std::move(*group);
  }
  return {{&node}, &node, [&node](ProgramBuilder& into, Layer layer) {
            const auto is_empty = [&](const std::string& output) {
              return output.empty() || element_count(into.facts().shape(output)) == 0;
            };
            if (can_inline(node, into.facts())) return into.defer(node);
            (std::ranges::all_of(node.outputs, is_empty) ? emit_nothing : emit_node)(node, into,
                                                                                     std::move(layer));
          }};
}

Layer named_layer(const Group& group) {
  Layer layer{.name = group.nodes[0]->name, .obstacle = group.obstacle};
  for (const Node* node : group.nodes) {
    layer.nodes.push_back(node->name);
    layer.nodes.insert(layer.nodes.end(), node->origins.begin(), node->origins.end());
  }
  return layer;
}

// Each goes to the layer of the node that it was tried at.
void note_near_misses(const passes::NearMisses& misses, Program& program) {
  std::multimap<std::string_view, const passes::NearMiss*> by_node;
  for (const passes::NearMiss& miss : misses) by_node.emplace(miss.nodes.at(0), &miss);
  for (Layer& layer : program.layers) {
    for (const std::string& node : layer.nodes) {
      for (auto [entry, end] = by_node.equal_range(node); entry != end; ++entry) {
        std::string text = fmt::format("the rewrite \"{}\" declined, because {}", entry->second->rewrite,
                                       entry->second->reason);
        if (std::ranges::count(layer.declined_rewrites, text) == 0)
          layer.declined_rewrites.push_back(std::move(text));
      }
    }
  }
}

}  // namespace

Group group_with_epilogue(const Node& anchor, const EpilogueMatch& chain,
                          std::function<void(ProgramBuilder&, Layer)> emit) {
  Group group{chain.nodes, chain.last_common ? chain.last_common : &anchor, std::move(emit), chain.obstacle};
  if (std::ranges::count(group.nodes, &anchor) == 0) group.nodes.insert(group.nodes.begin(), &anchor);
  return group;
}

Group group_with_epilogue(std::vector<const Node*> nodes, const EpilogueMatch& chain,
                          std::function<void(ProgramBuilder&, Layer)> emit) {
  const Node* position = chain.last_common ? chain.last_common : nodes.back();
  nodes.insert(nodes.end(), chain.nodes.begin(), chain.nodes.end());
  return {std::move(nodes), position, std::move(emit), chain.obstacle};
}

Program lower(const GraphFacts& facts, const passes::NearMisses& misses) {
  ProgramBuilder builder(facts);
  NodeSet claimed;
  std::unordered_map<const Node*, Group> waiting;
  for (const Node& node : facts.graph().nodes) {
    // Kernels read through a DQ. The builder makes its float result only if some reader cannot.
    if (node.op == kDequantize && facts.is_read_through(node.outputs[0])) continue;
    try {
      if (!claimed.contains(&node)) {
        Group group = group_at(node, claimed, builder);
        claimed.insert(group.nodes.begin(), group.nodes.end());
        waiting.emplace(group.position, std::move(group));
      }
      if (const auto due = waiting.extract(&node)) due.mapped().emit(builder, named_layer(due.mapped()));
    } catch (const Error& error) {
      throw Error(error.kind(), fmt::format("{}: {}", node.label(), error.what()));
    }
  }
  Program program = builder.finish(facts.kept());
  note_near_misses(misses, program);
  return program;
}

}  // namespace octavo::compiler
