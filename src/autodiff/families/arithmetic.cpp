#include <numbers>
#include <optional>

#include "autodiff/rule.h"
#include "ops/kernel.h"

namespace octavo::autodiff {
namespace {

using ops::Opcode;

// What each operand receives of `dy`, the gradient of y = op(a, b, ...). Nothing for one that has no
// gradient.
std::array<std::optional<Expr>, 3> operand_gradients(Opcode op, const Expr& a, const Expr& b, const Expr& y,
                                                     const Expr& dy) {
  switch (op) {
    case Opcode::Input:
    case Opcode::Constant:
    case Opcode::Detach:
    case Opcode::Less:
    case Opcode::Equal:
      return {};
    case Opcode::Round:
      return {dy};
    case Opcode::Exp:
      return {dy * y};
    case Opcode::Log:
      return {dy / a};
    case Opcode::Sqrt:
      return {dy / (2 * y)};
    case Opcode::Erf:
      return {dy * (2 * std::numbers::inv_sqrtpi) * exp(-(a * a))};
    case Opcode::Tanh:
      return {dy * (1 - y * y)};
    case Opcode::Add:
      return {dy, dy};
    case Opcode::Sub:
      return {dy, -dy};
    case Opcode::Mul:
      return {dy * b, dy * a};
    case Opcode::Div:
      return {dy / b, -(dy / b * y)};
    case Opcode::Min:
      return {select(a < b, dy, 0), select(a < b, 0, dy)};
    case Opcode::Max:
      return {select(b < a, dy, 0), select(b < a, 0, dy)};
    case Opcode::Pow:
      return {dy * b * pow(a, b - 1), dy * y * log(a)};
    case Opcode::Select:
      return {std::nullopt, select(a, dy, 0), select(a, 0, dy)};
  }
  return {};
}

// The gradient of each input at the formula's shape, by reverse mode over its instructions.
std::vector<std::optional<Expr>> input_gradients(const Backward& backward) {
  const auto formula = ops::Formula::of(backward.node);
  const std::vector<Expr> terms = Expr::terms_of(backward.node);
  std::vector<std::optional<Expr>> of_terms(terms.size()), of_inputs(backward.node.inputs.size());
  const auto add = [&](size_t term, const Expr& gradient) {
    of_terms[term] = of_terms[term].value_or(0) + gradient;
  };
  for (size_t i = 0; i < formula.results.size(); ++i) {
    if (!backward.gradients[i].empty()) add(formula.results[i], Expr(backward.gradients[i]));
  }
  for (size_t i = terms.size(); i-- > 0;) {
    const auto [op, from] = formula.code[i];
    if (op == Opcode::Input) of_inputs[from[0]] = of_terms[i];
    if (!of_terms[i] || operand_count(op) == 0) continue;
    const auto shares = operand_gradients(op, terms[from[0]], terms[from[1]], terms[i], *of_terms[i]);
    for (size_t k = 0; k < shares.size(); ++k) {
      if (shares[k]) add(from[k], *shares[k]);
    }
  }
  return of_inputs;
}

// One formula gives them all. An input whose gradient is another's, or an output's, shares that tensor.
Names formula_gradient(const Backward& backward, Writer& writer) {
  const Node& node = backward.node;
  const Shape& shape = writer.shape(node.outputs[0]);
  const auto of_inputs = input_gradients(backward);
  std::vector<size_t> inputs;
  std::vector<Expr> results;
  for (size_t i = 0; i < of_inputs.size(); ++i) {
    if (!backward.wanted[i] || !of_inputs[i]) continue;
    inputs.push_back(i);
    results.push_back(*of_inputs[i]);
  }
  const Node all = Expr::to_node(results, shape);
  const auto formula = ops::Formula::of(all);
  std::map<int64_t, std::string> tensors;
  Shape computed;
  std::vector<Expr> distinct;
  for (size_t i = 0; i < results.size(); ++i) {
    const auto [op, from] = formula.code[formula.results[i]];
    if (!tensors.emplace(formula.results[i], op == Opcode::Input ? all.inputs[from[0]] : "").second ||
        op == Opcode::Input)
      continue;
    computed.push_back(formula.results[i]);
    distinct.push_back(results[i]);
  }
  if (!distinct.empty()) {
    const Names outputs = writer.add(Expr::to_node(distinct, shape, node.inputs), distinct.size());
    for (size_t i = 0; i < outputs.size(); ++i) tensors[computed[i]] = outputs[i];
  }
  Names gradients(node.inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i)
    gradients[inputs[i]] = writer.sum_to(tensors[formula.results[i]], writer.shape(node.inputs[inputs[i]]));
  return gradients;
}

template <Opcode kOp>
std::string expand_as(const Node& node, Writer& writer) {
  std::vector<Expr> operands;
  operands.reserve(node.inputs.size());
  for (const std::string& input : node.inputs) operands.push_back(writer.operand(input));
  return writer.compute(Expr::apply(kOp, std::move(operands)));
}

Expr folded(const Node& node, Writer& writer, Opcode op) {
  Expr result = writer.operand(node.inputs[0]);
  for (const std::string& input : std::span(node.inputs).subspan(1))
    result = Expr::apply(op, {result, writer.operand(input)});
  return result;
}

template <Opcode kOp>
std::string expand_folded(const Node& node, Writer& writer) {
  return writer.compute(folded(node, writer, kOp));
}

std::string expand_mean(const Node& node, Writer& writer) {
  return writer.compute(folded(node, writer, Opcode::Add) / static_cast<double>(node.inputs.size()));
}

std::string expand_broadcast(const Node& node, Writer& writer) {
  const Tensor* shape = writer.value(node.inputs[1]);
  return shape ? writer.compute(Expr(node.inputs[0]), to_integers(*shape)) : "";
}

std::string expand_cast(const Node& node, Writer& writer) {
  return writer.types().at(node.inputs[0]).type == DType::Float32 ? node.inputs[0] : "";
}

}  // namespace

std::vector<Rule> arithmetic_rules() {
  return {{ops::Formula::kOp, nullptr, formula_gradient},
          {"Add", expand_folded<Opcode::Add>},
          {"Sum", expand_folded<Opcode::Add>},
          {"Sub", expand_folded<Opcode::Sub>},
          {"Mul", expand_folded<Opcode::Mul>},
          {"Div", expand_folded<Opcode::Div>},
          {"Min", expand_folded<Opcode::Min>},
          {"Max", expand_folded<Opcode::Max>},
          {"Pow", expand_folded<Opcode::Pow>},
          {"Mean", expand_mean},
          {"Where", expand_as<Opcode::Select>},
          {"Exp", expand_as<Opcode::Exp>},
          {"Log", expand_as<Opcode::Log>},
          {"Sqrt", expand_as<Opcode::Sqrt>},
          {"Erf", expand_as<Opcode::Erf>},
          {"Tanh", expand_as<Opcode::Tanh>},
          {"Expand", expand_broadcast},
          {"Cast", expand_cast}};
}

}  // namespace octavo::autodiff
