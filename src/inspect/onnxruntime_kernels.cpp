#include "inspect/onnxruntime_kernels.h"

#include <algorithm>
#include <set>

#include "graph/qdq.h"
#include "ops/registry.h"
#include "tensor/shape.h"

namespace octavo::inspection {
namespace {

// In nanoseconds, from profiles of ONNX Runtime 1.32 on one thread of an AMD EPYC with AVX2.
struct ProductCosts {
  double a_mac, a_depthwise_mac;
  /// Reading the weights bounds a product that uses each only once.
  double a_weight;
  /// For each element of the result, and in float of the input too, whose layout must change.
  double an_element;
};
constexpr ProductCosts kInt8Product{0.0113, 0.055, 0.09, 0.25}, kFloatProduct{0.023, 0.045, 0.33, 0.25};
constexpr double kByteElement = 0.35, kFloatElement = 0.55, kDequantizedElement = 0.25;
// In groups, the INT8 kernel gathers each tap of each group apart, and the float one fills vectors of 16.
constexpr double kInt8GroupTap = 5.3, kFloatGroupWidth = 16;

class OnnxRuntimeEstimator {
 public:
  OnnxRuntimeEstimator(const Graph& model, const ops::TypeMap& types)
      : index_(model),
        types_(types),
        is_all_float_(std::ranges::count(model.nodes, kDequantize, &Node::op) == 0) {}

  double nanoseconds() {
    double total = 0;
    for (const Node& node : index_.graph().nodes) {
      if (node.op != kDequantize && node.has_output(0) && elements(node.outputs[0]) > 0 &&
          !absorbed_.contains(&node))
        total += cost_of(node);
    }
    return total;
  }

 private:
  double elements(const std::string& tensor) const {
    const auto found = types_.find(tensor);
    const bool is_known = found != types_.end() && is_static(found->second.shape);
    return is_known ? static_cast<double>(element_count(found->second.shape)) : 0;
  }

  bool is_dequantized(const std::string& tensor) const { return index_.producer(tensor, kDequantize); }

  // False if there is no Q for the node's kernel to end with.
  bool absorb_quantize(const Node& node) {
    const Node* quantize = fusable_quantize(node, index_);
    for (const Node* next = quantize; next && next != &node; next = index_.producer(next->inputs[0]))
      absorbed_.insert(next);
    return quantize != nullptr;
  }

  // Each reader in float has a DQ of its own.
  double cost_of_dequantizing(const Node& node) const {
    double total = 0;
    for (const std::string& input : node.inputs) total += is_dequantized(input) ? elements(input) : 0;
    return total * kDequantizedElement;
  }

  double cost_of_mac(const Node& node, bool is_int8) const {
    const ProductCosts& costs = is_int8 ? kInt8Product : kFloatProduct;
    const auto groups = static_cast<double>(node.integer("group", 1));
    if (groups <= 1) return costs.a_mac;
    const Shape& weights = types_.at(node.inputs[1]).shape;
    if (weights.at(1) == 1) return costs.a_depthwise_mac;
    const auto inputs = static_cast<double>(weights[1]), outputs = static_cast<double>(weights[0]) / groups;
    return is_int8 ? costs.a_mac + kInt8GroupTap / (inputs * outputs)
                   : costs.a_mac * std::max(kFloatGroupWidth / outputs, 1.0);
  }

  double cost_of_product(const Node& node) {
    const bool is_int8 = is_dequantized(node.inputs[0]) && node.has_input(1) &&
                         is_dequantized(node.inputs[1]) &&
                         (absorb_quantize(node) || !node.op.starts_with("Conv"));
    const ProductCosts& costs = is_int8 ? kInt8Product : kFloatProduct;
    const auto macs = static_cast<double>(ops::macs_of(node, types_));
    const double work = std::max(macs * cost_of_mac(node, is_int8),
                                 (node.has_input(1) ? elements(node.inputs[1]) : 0) * costs.a_weight) +
                        elements(node.outputs[0]) * costs.an_element;
    if (is_int8 || is_all_float_) return work;
    return work + elements(node.inputs[0]) * costs.an_element + cost_of_dequantizing(node);
  }

  bool joins_convolution(const Node& node) const {
    const auto is_fused = [&](const std::string& input) {
      const Node* producer = index_.producer(input);
      return producer && (producer->op == "Conv" || (producer->op == "Add" && node.op != "Add"));
    };
    return (node.op == "Relu" || node.op == "Clip" || node.op == "Add") &&
           std::ranges::any_of(node.inputs, is_fused);
  }

  double cost_of(const Node& node) {
    const ops::Role role = ops::operator_of(node).role;
    if (role == ops::Role::Product) return cost_of_product(node);
    if (is_all_float_ && joins_convolution(node)) return 0;
    const bool moves = ops::only_moves_data(node) && node.op != "Concat";
    const auto data = std::span(node.inputs).first(moves ? 1 : node.inputs.size());
    const bool on_bytes =
        has_byte_kernel(node) &&
        std::ranges::all_of(data, [&](const std::string& input) { return is_dequantized(input); }) &&
        absorb_quantize(node);
    const double read = moves || data.empty() ? 0 : elements(data[0]),
                 size = role == ops::Role::View ? 0 : std::max(read, elements(node.outputs[0]));
    if (on_bytes || node.op == kQuantize) return size * kByteElement;
    return size * kFloatElement + cost_of_dequantizing(node);
  }

  GraphIndex index_;
  const ops::TypeMap& types_;
  // Its convolutions then keep one layout between them, and take in their sums and rectifiers.
  bool is_all_float_;
  std::set<const Node*> absorbed_;
};

}  // namespace

bool has_byte_kernel(const Node& node) {
  static const std::set<std::string_view> arithmetic{"Add",       "Mul",         "Sigmoid",
                                                     "LeakyRelu", "AveragePool", "GlobalAveragePool"};
  return ops::only_moves_data(node) || arithmetic.contains(node.op);
}

const Node* fusable_quantize(const Node& node, const GraphIndex& index) {
  const Node* next = index.sole_consumer(node.outputs[0]);
  const bool rectifies = next && (next->op == "Relu" || next->op == "Clip");
  if (rectifies) next = index.sole_consumer(next->outputs[0]);
  if (next && next->op == "MaxPool") next = index.sole_consumer(next->outputs[0]);
  const auto grid = next && next->op == kQuantize ? tensor_scale_of(*next, index.graph()) : std::nullopt;
  return grid && (!rectifies || grid->zero_point == (grid->type == DType::Int8 ? INT8_MIN : 0)) ? next
                                                                                                : nullptr;
}

double estimate_onnxruntime_ms(const Graph& model, const ops::TypeMap& types) {
  return OnnxRuntimeEstimator(model, types).nanoseconds() / 1e6;
}

}  // namespace octavo::inspection
