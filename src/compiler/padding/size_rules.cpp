// The arithmetic that exporters write on a tensor's Shape.

#include <numeric>

#include "base/error.h"
#include "compiler/padding/facts.h"
#include "ops/evaluate.h"
#include "tensor/convert.h"
#include "tensor/shape.h"

namespace octavo::compiler::padding {
namespace {

std::vector<Fact> one_list(const Site& site, std::vector<Size> sizes) {
  return {list_fact(site.result().shape, std::move(sizes))};
}

// The node itself moves the positions of the sizes.
std::vector<Fact> moved_sizes(const Site& site) {
  const Node& node = site.node;
  std::vector<Size> all;
  std::vector<Tensor> inputs(node.inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (i == 0 || node.op == "Concat") {
      const std::vector<Size> own = site.sizes(i);
      Shape positions(own.size());
      std::iota(positions.begin(), positions.end(), std::ssize(all));
      inputs[i] = make_tensor(site.proof.types.at(node.inputs[i]).shape, positions);
      all.insert(all.end(), own.begin(), own.end());
    } else if (node.has_input(i)) {
      inputs[i] = site.constant(i);
    }
  }
  std::vector<Fact> results;
  for (const Tensor& moved : ops::evaluate(node, inputs)) {
    std::vector<Size> sizes;
    for (const int64_t position : to_integers(moved)) sizes.push_back(all[position]);
    results.push_back(list_fact(moved.shape(), std::move(sizes)));
  }
  return results;
}

std::vector<Fact> cast_sizes(const Site& site) {
  if (site.result().type != DType::Int64) fail_input("it computes with a size that padding changes");
  return one_list(site, site.sizes(0));
}

std::optional<Size> combined(const std::string& op, std::span<const Size> x) {
  if (op == "Where") return x[x[0].is(0) ? 2 : 1];
  if (op == "Mul") return x[0] * x[1];
  if (op == "Div") return quotient(x[0], x[1]);
  if (op == "Add") return x[0].is(0) ? x[1] : x[1].is(0) ? std::optional(x[0]) : std::nullopt;
  // What is left is Equal, which is mostly asked of a size and -1.
  if (x[0] == x[1]) return Size{1};
  const bool differ = (x[0].is_number() && x[1].is_number()) || (x[0].factor > 0) != (x[1].factor > 0);
  return differ ? std::optional(Size{0}) : std::nullopt;
}

std::vector<Fact> combined_sizes(const Site& site) {
  if (site.result().rank() > 1) fail_input("it broadcasts sizes");
  std::vector<std::vector<Size>> operands(site.node.inputs.size());
  for (size_t i = 0; i < operands.size(); ++i) operands[i] = site.sizes(i);
  std::vector<Size> sizes(element_count(site.result().shape)), x(operands.size());
  for (size_t at = 0; at < sizes.size(); ++at) {
    for (size_t i = 0; i < x.size(); ++i) x[i] = operands[i][at % operands[i].size()];
    const std::optional<Size> size = combined(site.node.op, x);
    if (!size) fail_input("its result is no product of sizes");
    sizes[at] = *size;
  }
  return one_list(site, std::move(sizes));
}

}  // namespace

Rule* find_size_rule(const Node& node) {
  static const std::map<std::string_view, Rule*> rules{
      {"Add", combined_sizes},   {"Cast", cast_sizes},      {"Concat", moved_sizes},
      {"Div", combined_sizes},   {"Equal", combined_sizes}, {"Gather", moved_sizes},
      {"Mul", combined_sizes},   {"Reshape", moved_sizes},  {"Slice", moved_sizes},
      {"Split", moved_sizes},    {"Squeeze", moved_sizes},  {"Unsqueeze", moved_sizes},
      {"Where", combined_sizes},
  };
  const auto found = rules.find(node.op);
  return found == rules.end() ? nullptr : found->second;
}

}  // namespace octavo::compiler::padding
