#include "compiler/fuse/fold_padding.h"

#include <algorithm>

#include "compiler/fuse/pointwise_steps.h"
#include "compiler/split_tail.h"
#include "ops/evaluate.h"
#include "ops/window.h"
#include "passes/round.h"
#include "tensor/convert.h"

namespace octavo::compiler {
namespace {

// The Conv's `pads` attribute for a Pad that adds zeros around the spatial axes alone.
std::optional<std::vector<int64_t>> spatial_zero_pads(const Node& pad, const GraphFacts& facts) {
  const Tensor* amounts = facts.constant(pad.inputs[1]);
  const Tensor* fill = pad.has_input(2) ? facts.constant(pad.inputs[2]) : nullptr;
  const bool fills_zero = !pad.has_input(2) || (fill && to_floats(*fill) == std::vector{0.0f});
  if (pad.text("mode", "constant") != "constant" || pad.has_input(3) || !amounts || !fills_zero ||
      facts.rank(pad.inputs[0]) < 3 || facts.rank(pad.inputs[0]) > 4)
    return std::nullopt;
  std::vector<int64_t> pads = to_integers(*amounts);
  if (std::ranges::min(pads) < 0) return std::nullopt;
  for (const int64_t first : {std::ssize(pads) / 2, int64_t{0}}) {
    if (pads[first] != 0 || pads[first + 1] != 0) return std::nullopt;
    pads.erase(pads.begin() + first, pads.begin() + first + 2);
  }
  return pads;
}

// The nodes from `node`, which reads `tensor`, to a DQ, if they are affine ones, a Q and that DQ, each read
// by the next alone.
std::vector<const Node*> path_to_dequantize(std::string tensor, const Node* node, const GraphFacts& facts) {
  std::vector<const Node*> path;
  while (node && node->inputs[0] == tensor && has_static_outputs(*node, facts.types()) &&
         (tensor_scale_of(*node, facts.graph()) || match_affine(facts, *node, tensor, 1))) {
    path.push_back(node);
    tensor = node->outputs[0];
    if (facts.is_exposed(tensor)) break;
    if (facts.foldable_dequantize(tensor)) return path;
    node = facts.sole_consumer(tensor);
  }
  return {};
}

bool is_unpadded_conv(const Node& node, const GraphFacts& facts) {
  const auto is_constant = [&](const std::string& input) {
    return input.empty() || facts.is_constant(input);
  };
  if (node.op != "Conv" || !has_static_outputs(node, facts.types())) return false;
  const auto pads = node.integers("pads");
  return !node.text("auto_pad", "NOTSET").starts_with("SAME") &&
         std::ranges::count(pads, 0) == std::ssize(pads) &&
         std::ranges::all_of(std::span(node.inputs).subspan(1), is_constant);
}

Tensor run_on(const Node& node, const Tensor& first, const GraphFacts& facts) {
  std::vector<Tensor> inputs{first};
  for (const std::string& name : std::span(node.inputs).subspan(1))
    inputs.push_back(name.empty() ? Tensor() : *facts.constant(name));
  return ops::evaluate(node, inputs).at(0);
}

// What the Conv gives where every tap reads `border`.
Tensor response_to(const Tensor& border, Node conv, const GraphFacts& facts) {
  Shape shape = facts.shape(conv.inputs[1]);
  shape[0] = 1;
  shape[1] = border.size();
  Tensor patch(DType::Float32, shape);
  const int64_t taps = patch.size() / border.size();
  for (int64_t i = 0; i < patch.size(); ++i) patch.values<float>()[i] = border.values<float>()[i / taps];
  conv.attributes.erase("dilations");
  const Tensor response = run_on(conv, patch, facts);
  return response.reshaped({response.size()});
}

// Whether the path ends in a signed Q and its DQ, and puts all of the border at the least byte.
bool pads_with_least_byte(std::span<const Node* const> path, const Tensor& border, const GraphFacts& facts) {
  const Node* quantize = path.size() > 1 ? path[path.size() - 2] : nullptr;
  const auto scale =
      quantize && quantize->op == kQuantize ? tensor_scale_of(*quantize, facts.graph()) : std::nullopt;
  return scale && scale == tensor_scale_of(*path.back(), facts.graph()) && scale->type == DType::Int8 &&
         scale->zero_point == 0 &&
         std::ranges::count(border.values<float>(), INT8_MIN * scale->scale) == border.size();
}

// The same real numbers, in bytes that are 128 higher.
void make_unsigned(Node& node, NameSource& names, Patch& patch) {
  node.inputs.resize(3);
  node.inputs[2] = names.fresh(node.name + "/zero_point");
  patch.constants.emplace(node.inputs[2], make_scalar(uint8_t{128}));
  if (node.op == kQuantize) node.attributes.erase("output_dtype");
}

void set_padding(Node& conv, const std::vector<int64_t>& pads, bool is_computed, const Shape& input,
                 const Shape& weights) {
  conv.attributes.erase("pads");
  if (is_computed) {
    conv.attributes["auto_pad"] = std::string("SAME_UPPER");
    const auto windows = ops::windows_of(conv, std::span(input).subspan(2), std::span(weights).subspan(2));
    std::vector<int64_t> same;
    for (const auto side : {&ops::Window::pad_begin, &ops::Window::pad_end})
      std::ranges::transform(windows, std::back_inserter(same), side);
    if (same == pads) return;
  }
  conv.attributes.erase("auto_pad");
  conv.attributes["pads"] = pads;
}

// Adds to the patch what takes the place of one reader of the Pad and all up to its convolutions, if it can.
bool fold_path(const Node& pad, const std::vector<int64_t>& pads, bool is_computed, const Node& first,
               const GraphFacts& facts, NameSource& names, Patch& patch) {
  const auto path = path_to_dequantize(pad.outputs[0], &first, facts);
  if (path.empty()) return false;
  const auto convs = facts.consumers(path.back()->outputs[0]);
  if (!std::ranges::all_of(convs, [&](const Node* reader) { return is_unpadded_conv(*reader, facts); }))
    return false;

  Shape shape(facts.rank(pad.outputs[0]), 1);
  shape[1] = facts.shape(pad.outputs[0])[1];
  Tensor border(DType::Float32, shape);
  for (const Node* node : path) border = run_on(*node, border, facts);

  // The tensors on the way lose their border, so they may not keep their names.
  std::string unpadded = pad.inputs[0];
  for (const Node* node : path) {
    patch.removed.push_back(node);
    Node& copy = patch.added.emplace_back(*node);
    copy.inputs[0] = unpadded;
    copy.outputs[0] = unpadded = names.fresh(node->outputs[0] + std::string(kUnpadded));
  }
  if (pads_with_least_byte(path, border, facts)) {
    for (Node& node : std::span(patch.added).last(2)) make_unsigned(node, names, patch);
  }
  for (const Node* reader : convs) {
    Node conv = *reader;
    const std::string border_name = names.fresh(conv.name + "/border"),
                      bias = names.fresh(conv.name + "/bias"), centred = names.fresh(conv.name + "/centred");
    patch.removed.push_back(reader);
    patch.constants.insert({{border_name, border}, {bias, response_to(border, conv, facts)}});
    patch.added.push_back({names.fresh(conv.name + "/Sub"), "Sub", {unpadded, border_name}, {centred}});
    conv.inputs = {centred, conv.inputs[1], bias};
    set_padding(conv, pads, is_computed, facts.shape(pad.inputs[0]), facts.shape(conv.inputs[1]));
    patch.added.push_back(std::move(conv));
  }
  return true;
}

std::optional<Patch> fold_one(const Node& pad, bool is_computed, const GraphFacts& facts, NameSource& names) {
  if (!has_static_outputs(pad, facts.types()) || !facts.is_real(pad.outputs[0]) ||
      facts.is_exposed(pad.outputs[0]))
    return std::nullopt;
  const auto pads = spatial_zero_pads(pad, facts);
  Patch patch{.removed = {&pad}};
  const auto folds = [&](const Node* reader) {
    return fold_path(pad, *pads, is_computed, *reader, facts, names, patch);
  };
  if (!pads || !std::ranges::all_of(facts.consumers(pad.outputs[0]), folds)) return std::nullopt;
  return patch;
}

}  // namespace

TensorNames computed_paddings(const Graph& graph) {
  TensorNames results;
  for (const Node& node : graph.nodes) {
    if (node.op == "Pad" && node.has_input(1) && !graph.constant(node.inputs[1]))
      results.insert(node.outputs[0]);
  }
  return results;
}

void fold_padding(Graph& graph, const TensorNames& kept, const TensorNames& computed) {
  if (std::ranges::count(graph.nodes, "Pad", &Node::op) == 0) return;
  passes::Round round(graph);
  const auto facts = std::make_shared<const GraphFacts>(round.sweep(), kept);
  for (const Node& node : round.graph().nodes) {
    if (node.op != "Pad") continue;
    const bool is_computed = computed.contains(node.outputs[0]);
    const auto attempt = [facts, &node, is_computed, &names = round.sweep().names] {
      passes::Answer answer;
      if (auto patch = fold_one(node, is_computed, *facts, names))
        answer.patches.push_back(std::move(*patch));
      return answer;
    };
    round.ask(attempt, [](const Patch&) { return true; });
  }
  std::move(round).finish();
}

}  // namespace octavo::compiler
