#include <array>

#include "ops/element_type.h"
#include "ops/infer.h"
#include "ops/kernel.h"

namespace octavo::ops {
namespace {

// Attention is imported as the operators that define it. Quantization and training then see ordinary
// products, and the engine fuses them again as it does every other spelling.
class AttentionExpansion {
 public:
  AttentionExpansion(Node node, const Upgrade& upgrade)
      : node_(std::move(node)), upgrade_(upgrade), types_(infer_types(upgrade.graph)) {}

  std::vector<Node> expand() && {
    const Heads query = heads_of(0, "q_num_heads"), key = heads_of(1, "kv_num_heads"),
                value = heads_of(2, "kv_num_heads");
    if (query.count != key.count) fail_input("grouped queries are not supported");
    if (!node_.has("scale") && query.size == kDynamic)
      fail_input("without a scale, a dynamic head size is not supported");
    const float scale = node_.real("scale", 1 / std::sqrt(static_cast<float>(query.size)));
    const std::string products =
        add("MatMul", {query.tensor, add("Transpose", {key.tensor}, {{"perm", Shape{0, 1, 3, 2}}})});
    std::string scores = add("Mul", {products, number(scale)});
    if (node_.integer("is_causal", 0)) scores = add("Add", {scores, causal_mask(query, key)});
    const std::string result =
        add("MatMul", {node_.has_input(3) ? masked_softmax(scores) : add("Softmax", {scores}), value.tensor});
    if (type(0).rank() == 3)
      add("Reshape", {swap_heads_and_tokens(result), constant(make_vector(Shape{0, 0, -1}))});
    if (type(0).type == DType::Float16)
      add("Cast", {nodes_.back().outputs[0]}, {{"to", onnx_code_of(DType::Float16)}});
    nodes_.back().name = node_.name;
    nodes_.back().outputs = {node_.outputs[0]};
    return std::move(nodes_);
  }

 private:
  struct Heads {
    /// [batch, heads, tokens, size]
    std::string tensor;
    int64_t count, size;
  };

  const TensorType& type(size_t input) const {
    const auto found = node_.has_input(input) ? types_.find(node_.inputs[input]) : types_.end();
    if (found == types_.end()) fail_input("input {} is missing, or its rank is unknown", input);
    return found->second;
  }

  std::string add(const std::string& op, std::vector<std::string> inputs,
                  decltype(Node::attributes) attributes = {}) {
    const std::string name = upgrade_.names.fresh(node_.name + "/" + op);
    nodes_.push_back(
        {name, op, std::move(inputs), {upgrade_.names.fresh(name + "/result")}, std::move(attributes)});
    return nodes_.back().outputs[0];
  }

  std::string constant(Tensor value) {
    return upgrade_.graph.constants.emplace(upgrade_.names.fresh(node_.name + "/constant"), std::move(value))
        .first->first;
  }
  // FP16 is widened, so that the result is rounded once.
  std::string operand(size_t input) {
    if (type(input).type != DType::Float16) return node_.inputs[input];
    return add("Cast", {node_.inputs[input]}, {{"to", onnx_code_of(DType::Float32)}});
  }
  std::string number(float value) {
    return constant(cast(make_scalar(value), type(0).type == DType::Float16 ? DType::Float32 : type(0).type));
  }
  std::string swap_heads_and_tokens(const std::string& tensor) {
    return add("Transpose", {tensor}, {{"perm", Shape{0, 2, 1, 3}}});
  }

  Heads heads_of(size_t input, std::string_view attribute) {
    expect_rank(type(input), "each of Q, K and V", 3, 4);
    const Shape& shape = type(input).shape;
    if (shape.size() == 4) return {operand(input), shape[1], shape[3]};
    const int64_t count = node_.integer(attribute);
    if (count < 1) fail_input("{} must be positive, not {}", attribute, count);
    const int64_t size = shape[2] == kDynamic ? kDynamic : shape[2] / count;
    return {swap_heads_and_tokens(
                add("Reshape", {operand(input), constant(make_vector(Shape{0, 0, count, -1}))})),
            count, size};
  }

  // Query i sees the keys up to i.
  std::string causal_mask(const Heads& query, const Heads& key) {
    const auto index = [&](int64_t value) { return constant(make_scalar(value)); };
    const auto positions = [&](const Heads& heads) {
      return add("Range", {index(0), add("Gather", {add("Shape", {heads.tensor}), index(2)}), index(1)});
    };
    const std::string rows = add("Unsqueeze", {positions(query), constant(make_vector(Shape{1}))});
    const std::string is_later = add("Less", {rows, positions(key)});
    const std::string hidden = number(-INFINITY);
    return add("Where", {is_later, hidden, number(0)});
  }

  // A query whose every key is masked gets zeros.
  std::string masked_softmax(const std::string& scores) {
    std::string mask = operand(3);
    if (type(3).type == DType::Bool) mask = add("Where", {mask, number(0), number(-INFINITY)});
    const std::string weights = add("Softmax", {add("Add", {scores, mask})});
    return add("Where", {add("IsNaN", {weights}), number(0), weights});
  }

  Node node_;
  const Upgrade& upgrade_;
  TypeMap types_;
  std::vector<Node> nodes_;
};

std::vector<Node> upgrade_attention(Node node, const Upgrade& upgrade) {
  constexpr std::array kRead{"is_causal", "kv_num_heads",     "q_num_heads", "qk_matmul_output_mode",
                             "scale",     "softmax_precision"};
  for (const auto& [name, attribute] : node.attributes) {
    const bool is_off = name == "softcap" && node.real(name, 0) == 0;
    if (!is_off && std::ranges::count(kRead, name) == 0)
      fail_input("the attribute '{}' is not supported", name);
  }
  if (node.has_input(4) || node.has_input(5) || node.has_input(6))
    fail_input("a cache of keys and values is not supported");
  if (!node.has_output(0) || node.has_output(1) || node.has_output(2) || node.has_output(3))
    fail_input("only the first output is supported");
  if (!upgrade.data) fail_input("it is not supported in a subgraph, or where the rank of Q is unknown");
  return AttentionExpansion(std::move(node), upgrade).expand();
}

}  // namespace

std::vector<Operator> attention_operators() {
  return {{.name = "Attention",
           .upgrade = upgrade_attention,
           .limits = "Imported as MatMul and Softmax. No cache, soft cap, window, grouped "
                     "queries or further outputs"}};
}

}  // namespace octavo::ops
