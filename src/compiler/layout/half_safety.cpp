#include "compiler/layout/half_safety.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "ops/element_type.h"
#include "ops/registry.h"
#include "ops/weight_memo.h"

namespace octavo::compiler {
namespace {

constexpr float kMostHalfMagnitude = 65504.0f / 4;
// Below this, a tensor's small elements would be among FP16's subnormal numbers.
constexpr float kLeastHalfMagnitude = 0x1p-10f;

bool is_one_of(const Node& node, std::initializer_list<std::string_view> ops) {
  return std::ranges::count(ops, node.op) > 0;
}

bool multiplies(const Node& node) { return ops::operator_of(node).role == ops::Role::Product; }

// The inputs that a node's results are made of, without the shapes, indices and scales.
std::span<const std::string> value_inputs(const Node& node) {
  const bool takes_first = keeps_range(node) && ops::operator_of(node).inputs.most != ops::kVariadic;
  return std::span(node.inputs).first(takes_first ? 1 : node.inputs.size());
}

// 0 for anything but a float constant.
float magnitude_of(const Tensor& constant) {
  // Fewer elements are read in less time than a look-up takes.
  constexpr int64_t kLeastRemembered = 256;
  if (constant.type() != DType::Float32) return 0;
  const auto measure = [&] {
    float largest = 0;
    for (const float value : constant.values<float>()) largest = std::max(largest, std::fabs(value));
    return largest;
  };
  return constant.size() < kLeastRemembered ? measure()
                                            : *ops::remembered("magnitude", 0, {&constant, 1}, measure);
}

float constant_magnitude(const Graph& graph, const std::string& tensor) {
  const Tensor* constant = graph.constant(tensor);
  return constant ? magnitude_of(*constant) : 0;
}

// Sorts the results of nodes by their inputs' ranges, where they are not sorted yet and `follows` says so.
template <class Follows>
void inherit_ranges(const Graph& graph, HalfRanges& ranges, Follows follows) {
  const auto fits = [&](const std::string& input) { return !ranges.others.contains(input); };
  for (const Node& node : graph.nodes) {
    for (const std::string& output : node.outputs) {
      if (output.empty() || ranges.fitting.contains(output) || ranges.others.contains(output)) continue;
      (follows(node) && std::ranges::all_of(value_inputs(node), fits) ? ranges.fitting : ranges.others)
          .insert(output);
    }
  }
}

// What a rewrite makes lies between tensors of the model, and fits if those on both sides of it do.
TensorNames fitting_after_rewrites(const Graph& graph, const HalfRanges& known) {
  HalfRanges ranges = known;
  inherit_ranges(graph, ranges, [](const Node&) { return true; });
  const auto fits = [&](const std::string& output) {
    return output.empty() || ranges.fitting.contains(output);
  };
  for (const Node& node : graph.nodes | std::views::reverse) {
    if (std::ranges::all_of(node.outputs, fits)) continue;
    for (const std::string& input : node.inputs) {
      if (!known.fitting.contains(input)) ranges.fitting.erase(input);
    }
  }
  return std::move(ranges.fitting);
}

// What other data could take far beyond the range seen. A mask is all zeros until a sample is padded.
NameSet unbounded_tensors(const Graph& graph) {
  NameSet unbounded, masked;
  const auto is_huge = [&](const std::string& input) {
    return masked.contains(input) || constant_magnitude(graph, input) > kMostHalfMagnitude;
  };
  for (const Node& node : graph.nodes) {
    const bool bounds =
        is_one_of(node, {"Softmax", "Sigmoid", "Tanh", kQuantize}) ||
        (is_one_of(node, {"Clip", "Min", "Max"}) &&
         std::ranges::none_of(node.inputs, [&](const auto& in) { return masked.contains(in); }));
    const bool is_masked = !bounds && std::ranges::any_of(value_inputs(node), is_huge);
    // A float product rounds its weights as it does its input.
    const float weights =
        multiplies(node) && node.has_input(1) ? constant_magnitude(graph, node.inputs[1]) : 0;
    const bool outgrows = is_one_of(node, {"CumSum", "Exp", "Pow", "Reciprocal", "ReduceL1", "ReduceProd",
                                           "ReduceSum", "ReduceSumSquare"});
    for (const std::string& output : node.outputs) {
      if (output.empty()) continue;
      if (is_masked && !multiplies(node)) masked.insert(output);
      if (is_masked || outgrows || (weights > 0 && !fits_half(weights))) unbounded.insert(output);
    }
  }
  return unbounded;
}

// Whether the node takes that input as a place or an angle, whose error matters however large it is.
bool reads_position(const Node& node, size_t input) {
  if (node.op == "Cast") return node.integer("to") != ops::onnx_code_of(DType::Float32);
  if (is_one_of(node, {"GridSample", "RoiAlign", "DeformConv"})) return input > 0;
  return is_one_of(node, {"Ceil", "Cos", "Floor", "Mod", "Round", "Sin", "Tan"});
}

// Those whose every element is a function of one element of a product, a pool or a normalisation. Rounding
// them is no worse than rounding what that layer reads.
NameSet layer_results(const Graph& graph, const GraphIndex& index) {
  NameSet results;
  for (const Node& node : graph.nodes) {
    const auto inputs = value_inputs(node);
    const auto is_product = [&](const std::string& input) {
      return index.producer(input, "MatMul") != nullptr;
    };
    // A constant that is neither a number nor a bias may hold coordinates, as a detector's anchors do.
    const auto is_parameter = [&](const std::string& input) {
      const Tensor* constant = graph.constant(input);
      return input.empty() ||
             (constant &&
              (constant->size() == 1 || (constant->rank() == 1 && std::ranges::any_of(inputs, is_product))));
    };
    const auto sources =
        std::ranges::count_if(inputs, [&](const auto& input) { return results.contains(input); });
    const bool follows = (sources == 1 || (sources > 1 && keeps_range(node))) &&
                         sources + std::ranges::count_if(inputs, is_parameter) == std::ssize(inputs);
    const bool is_layer = multiplies(node) || node.op.ends_with("Pool") ||
                          is_one_of(node, {"LayerNormalization", "RMSNormalization", "Softmax", kDequantize});
    for (const std::string& output : node.outputs) {
      if (!output.empty() && (is_layer || follows)) results.insert(output);
    }
  }
  return results;
}

bool is_normalised(const std::string& tensor, const GraphIndex& index) {
  const auto averages = [](const Node* node) { return node->op == "ReduceMean"; };
  return std::ranges::any_of(index.consumers(tensor), [&](const Node* reader) {
    return averages(reader) || reader->op.ends_with("Normalization") ||
           (is_one_of(*reader, {"Pow", "Mul"}) &&
            std::ranges::any_of(index.consumers(reader->outputs[0]), averages));
  });
}

// The arithmetic that makes positions out of layers' results. An output may be one too, such as a box in
// pixels, but a residual stream that ends in an output is not: it is normalised on the way.
NameSet exact_tensors(const Graph& graph) {
  const GraphIndex index(graph);
  const NameSet results = layer_results(graph, index);
  NameSet exact;
  const auto require = [&](const std::string& tensor) {
    if (!tensor.empty() && !results.contains(tensor) && !is_normalised(tensor, index)) exact.insert(tensor);
  };
  for (const Port& output : graph.outputs) require(output.name);
  for (const Node& node : graph.nodes | std::views::reverse) {
    const bool is_exact =
        std::ranges::any_of(node.outputs, [&](const auto& out) { return exact.contains(out); });
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (is_exact || reads_position(node, i)) require(node.inputs[i]);
    }
  }
  return exact;
}

}  // namespace

bool fits_half(float magnitude) {
  return magnitude >= kLeastHalfMagnitude && magnitude <= kMostHalfMagnitude;
}

bool keeps_range(const Node& node) {
  return ops::only_moves_data(node) || node.op == kQuantize || node.op == kDequantize;
}

HalfRanges::HalfRanges(const Graph& model, TensorNames measured_to_fit)
    : fitting(std::move(measured_to_fit)) {
  for (const Port& input : model.inputs) {
    if (!fitting.contains(input.name)) others.insert(input.name);
  }
  inherit_ranges(model, *this, keeps_range);
}

std::vector<bool> half_traits_of_constants(const Graph& graph) {
  std::vector<bool> traits;
  for (const auto& [name, constant] : graph.constants) {
    const float magnitude = magnitude_of(constant);
    traits.insert(traits.end(), {magnitude > 0, magnitude > kMostHalfMagnitude, fits_half(magnitude),
                                 constant.size() == 1, constant.rank() == 1});
  }
  return traits;
}

TensorNames safe_as_halves(const Graph& graph, const HalfRanges& ranges) {
  TensorNames safe = fitting_after_rewrites(graph, ranges);
  const NameSet unbounded = unbounded_tensors(graph), exact = exact_tensors(graph);
  std::erase_if(safe,
                [&](const std::string& name) { return unbounded.contains(name) || exact.contains(name); });
  return safe;
}

}  // namespace octavo::compiler
