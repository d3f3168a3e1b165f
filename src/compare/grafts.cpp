#include "compare/grafts.h"

#include <algorithm>

#include "graph/order.h"
#include "graph/qdq.h"
#include "ops/body.h"
#include "ops/registry.h"
#include "passes/portable/rename.h"
#include "tensor/convert.h"

namespace octavo::comparison {
namespace {

// Adds nodes and constants under names that the model does not use.
class Appender {
 public:
  Appender(Graph& model, NameSource& names) : model_(model), names_(names) {}

  std::string constant(Tensor value) {
    return model_.constants.emplace(names_.fresh("graft"), std::move(value)).first->first;
  }

  std::string node(const char* op, std::vector<std::string> inputs) {
    return model_.nodes
        .emplace_back(Node{names_.fresh("graft"), op, std::move(inputs), {names_.fresh("graft")}})
        .outputs[0];
  }

  /// Applies `op` with a term for each position of `axis`. The tensor's rank is not known before its shape
  /// is.
  std::string by_channel(const char* op, const std::string& tensor, int64_t axis,
                         const std::vector<float>& terms) {
    if (terms.size() == 1) return node(op, {tensor, constant(make_scalar(terms[0]))});
    const auto integer = [&](int64_t value) { return constant(make_vector(std::vector{value})); };
    const std::string inner = node("Slice", {node("Shape", {tensor}), integer(axis + 1), integer(INT32_MAX)});
    const std::string shape =
        node("Concat", {integer(-1), node("Add", {node("Sub", {inner, inner}), integer(1)})});
    model_.nodes.back().attributes["axis"] = int64_t{0};
    return node(op, {tensor, node("Reshape", {constant(make_vector(terms)), shape})});
  }

 private:
  Graph& model_;
  NameSource& names_;
};

}  // namespace

Grafts::Grafts(const Graph& float_model, const Graph& quantized)
    : float_model_(float_model),
      quantized_(quantized),
      float_index_(float_model),
      index_(quantized),
      maps_(rewritten_tensors(quantized)) {
  const auto is_dequantized = [&](const std::string& tensor) {
    return !tensor.empty() && index_.producer(tensor, kDequantize);
  };
  std::set<const Node*> taken;
  for (const Node& node : quantized.nodes) {
    if (auto body = cut_out_body(node)) {
      layers_.push_back(std::move(*body));
      continue;
    }
    if (node.op == kQuantize || taken.contains(&node) || std::ranges::none_of(node.inputs, is_dequantized))
      continue;
    const std::vector<const Node*> chain = chain_from(node, taken);
    taken.insert(chain.begin(), chain.end());
    if (auto layer = cut_out(chain)) layers_.push_back(std::move(*layer));
  }
}

bool Grafts::is_shared(const std::string& tensor) const {
  return float_index_.producer(tensor) || std::ranges::count(float_model_.inputs, tensor, &Port::name) > 0;
}

// The node, and those after it up to the first result that means the same in both models.
std::vector<const Node*> Grafts::chain_from(const Node& node, const std::set<const Node*>& taken) const {
  // A bias may have been corrected, and may hold the offset of a skip.
  const auto joins_product = [&](const std::string& result, const Node& next) {
    // If two products had the same Add, the graft of one would cut off that of the other.
    if (ops::operator_of(node).role != ops::Role::Product || next.op != "Add" || taken.contains(&next))
      return false;
    // A result that has taken on a skip's factors makes a sum that is shared only once a Mul has undone them.
    return (is_shared(next.outputs[0]) || map_of(result)) &&
           std::ranges::any_of(next.inputs, [&](const std::string& term) {
             return quantized_.constant(term) || index_.producer(term, kDequantize);
           });
  };
  std::vector<const Node*> chain{&node};
  while (const Node* next = index_.sole_consumer(chain.back()->outputs[0])) {
    const std::string& result = chain.back()->outputs[0];
    if (is_shared(result) && !joins_product(result, *next)) break;
    chain.push_back(next);
  }
  return chain;
}

std::optional<Grafts::Layer> Grafts::cut_out(const std::vector<const Node*>& chain) const {
  const Node* twin = float_index_.producer(chain.back()->outputs[0]);
  if (!twin) return std::nullopt;
  // A chain may begin with nodes that the quantizer added, which the user cannot name.
  const auto own = std::ranges::find_if(chain, [&](const Node* node) {
    return std::ranges::count(float_model_.nodes, node->name, &Node::name) > 0;
  });
  Layer layer{(own == chain.end() ? twin : *own)->name, chain, chain.back()->outputs[0]};
  // ONNX Runtime's quantizer drops a ReLU, gives its name to the product's result, and lets the next Q clip.
  const Node* quantize = index_.sole_consumer(layer.replaced);
  if (twin->op != chain.back()->op && chain.back()->op != "Clip" && quantize && quantize->op == kQuantize &&
      !index_.consumers(quantize->outputs[0]).empty())
    layer.nodes.insert(layer.nodes.end(), {quantize, index_.consumers(quantize->outputs[0])[0]});

  for (size_t next = 0; next < layer.nodes.size(); ++next) {
    const Node& node = *layer.nodes[next];
    if (!node.captures.empty()) return std::nullopt;
    for (const std::string& input : node.inputs) {
      if (input.empty() || quantized_.constant(input) || is_shared(input)) continue;
      const Node* producer = index_.producer(input);
      if (!producer) return std::nullopt;
      if (std::ranges::count(layer.nodes, producer) == 0) layer.nodes.push_back(producer);
    }
  }
  std::ranges::sort(layer.nodes);
  return layer;
}

std::optional<Grafts::Layer> Grafts::cut_out_body(const Node& owner) const {
  if (!ops::has_quantized_body(owner)) return std::nullopt;
  const Node* twin = owner.has_output(0) ? float_index_.producer(owner.outputs[0]) : nullptr;
  bool fits = twin && twin->outputs == owner.outputs;
  owner.for_each_read([&](const std::string& tensor) {
    fits = fits && (quantized_.constant(tensor) || (is_shared(tensor) && !map_of(tensor)));
  });
  return fits ? std::optional(Layer{twin->name, {&owner}, owner.outputs[0], true}) : std::nullopt;
}

// Where the map was folded into an earlier layer, the tensor has kept its name and changed its values.
const RewrittenTensor* Grafts::map_of(const std::string& tensor) const {
  const auto found = std::ranges::find(maps_, tensor, &RewrittenTensor::tensor);
  return found != maps_.end() && found->source == tensor ? &*found : nullptr;
}

void Grafts::graft(const Layer& layer, Graph& model, NameSource& names) const {
  Appender add(model, names);
  std::map<std::string, std::string> renamed{{"", ""}};
  const auto bring_in = [&](const std::string& tensor) {
    if (const Tensor* value = quantized_.constant(tensor)) return add.constant(*value);
    const RewrittenTensor* map = map_of(tensor);
    if (!map) return tensor;
    return add.by_channel("Add", add.by_channel("Mul", tensor, map->axis, map->factor), map->axis,
                          map->offset);
  };
  for (const Node* original : layer.nodes) {
    Node node = *original;
    node.name = names.fresh(node.name);
    for (std::string& input : node.inputs) {
      if (!renamed.contains(input)) renamed[input] = bring_in(input);
      input = renamed[input];
    }
    for (std::string& output : node.outputs) {
      if (!output.empty()) output = renamed[output] = names.fresh("graft");
    }
    model.nodes.push_back(std::move(node));
  }

  std::string result = model.nodes.back().outputs[0];
  if (const RewrittenTensor* map = map_of(layer.replaced))
    result =
        add.by_channel("Div", add.by_channel("Sub", result, map->axis, map->offset), map->axis, map->factor);
  Node& twin = model.nodes[float_index_.position(*float_index_.producer(layer.replaced))];
  std::ranges::replace(twin.outputs, layer.replaced, names.fresh("graft"));
  model.nodes.push_back({names.fresh("graft"), "Identity", {result}, {layer.replaced}});
}

void Grafts::graft_body(const Layer& layer, Graph& model, NameSource& names) const {
  Graph alone{.nodes = {*layer.nodes[0]}};
  Appender add(model, names);
  passes::Renames renames;
  alone.nodes[0].for_each_read([&](const std::string& tensor) {
    if (const Tensor* value = quantized_.constant(tensor)) renames[tensor] = add.constant(*value);
  });
  passes::rename_tensors(alone, renames);
  model.nodes[float_index_.position(*float_index_.producer(layer.replaced))] = std::move(alone.nodes[0]);
}

Graph Grafts::with_only(size_t first, size_t last) const {
  Graph model = float_model_;
  NameSource names(model);
  for (size_t layer = first; layer < last; ++layer) {
    if (layers_[layer].is_body) {
      graft_body(layers_[layer], model, names);
    } else {
      graft(layers_[layer], model, names);
    }
  }
  sort_nodes(model);
  remove_unused(model);
  return model;
}

}  // namespace octavo::comparison
