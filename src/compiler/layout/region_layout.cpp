#include "compiler/layout/region_layout.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace octavo::compiler {
namespace {

using expr::Expr;
using expr::Opcode;

int64_t last_of(const Shape& shape) { return std::max<int64_t>(std::ssize(shape) - 1, 0); }

Value layout_with(const ProgramBuilder& builder, const std::string& tensor, int64_t natural_axis) {
  const GraphFacts& facts = builder.facts();
  if (facts.type(tensor) != DType::Float32 && !is_8_bit(facts.type(tensor)))
    return builder.plain_layout(tensor);
  if (const int64_t wanted = facts.wanted_axis(tensor); wanted >= 0)
    return builder.channel_layout(tensor, wanted);
  const bool stays_plain = natural_axis == last_of(facts.shape(tensor)) || facts.is_output(tensor);
  return stays_plain ? builder.plain_layout(tensor) : builder.channel_layout(tensor, natural_axis);
}

}  // namespace

int64_t contiguous_axis(const Expr& element, const Shape& shape) {
  std::map<int64_t, double, std::greater<>> votes;
  const expr::Region region{shape, {}, {{{}, 0, element}}};
  for (const Expr& load : region.terms(Opcode::Load)) {
    if (load->memory.kind != expr::Memory::Kind::Tensor) continue;
    int nearest = -1;
    for (int id = 0; id < std::ssize(shape); ++id) {
      const int64_t stride = stride_along(load[0], id);
      if (stride > 0 && (nearest < 0 || stride <= stride_along(load[0], nearest))) nearest = id;
    }
    // An axis that only picks rows, as an embedding's index does, is no reason to keep it innermost.
    if (nearest >= 0) votes[nearest] += static_cast<double>(region.positions_of(load[0]));
  }
  if (votes.empty()) return last_of(shape);
  const int64_t axis = std::ranges::max_element(votes, {}, &decltype(votes)::value_type::second)->first;
  return element_count(std::span(shape).subspan(axis + 1)) == 1 && shape.back() > 1 ? last_of(shape) : axis;
}

Value natural_layout(const ProgramBuilder& builder, const std::string& tensor, const Expr& element) {
  const Shape& shape = builder.facts().shape(tensor);
  const int64_t axis = contiguous_axis(element, shape);
  const bool is_plain = shape.empty() || element_count(std::span(shape).subspan(axis + 1)) == 1;
  return layout_with(builder, tensor, is_plain ? last_of(shape) : axis);
}

Value layout_beside(const ProgramBuilder& builder, const std::string& tensor, const expr::Index& at,
                    const Value& main) {
  const auto follows_channels = [&](const Expr& position) {
    return stride_along(position, static_cast<int>(main.channel_axis)) == 1;
  };
  const auto found = std::find_if(at.rbegin(), at.rend(), follows_channels);
  return layout_with(builder, tensor,
                     found == at.rend() ? last_of(builder.facts().shape(tensor)) : at.rend() - found - 1);
}

std::optional<Value> as_view(const ir::Program& program, const Expr& element, Value value) {
  if (element->op != Opcode::Load || element->memory.kind != expr::Memory::Kind::Tensor ||
      element->memory.type != value.type || !element[1].is(1))
    return std::nullopt;
  const Value& source = program[static_cast<ValueId>(element->memory.id)];
  const expr::Linear offset(element[0]);
  if (offset.constant * size_of(value.type) % 16 != 0) return std::nullopt;
  // The innermost axis of the rows gives the pitch. A single row has the source's, if it is one of those.
  value.pitch = value.channels() == source.channels() ? source.pitch : value.channels();
  for (int axis = 0; axis < std::ssize(value.shape); ++axis) {
    if (axis != value.channel_axis && value.shape[axis] > 1)
      value.pitch = exact_stride_along(element[0], axis).value_or(0);
  }
  if (value.pitch < value.channels() ||
      expr::weighted_sum(expr::every_position(value.shape), value.strides(), offset.constant) != element[0])
    return std::nullopt;
  value.offset = offset.constant * size_of(value.type);
  return value;
}

bool is_one_to_one(const Expr& position, const Shape& shape) {
  const expr::Linear linear(position);
  std::multimap<int64_t, Expr> digits;
  for (size_t i = 0; i < linear.terms.size(); ++i) digits.emplace(linear.factors[i], linear.terms[i]);
  int64_t covered = 1;
  for (const auto& [factor, digit] : digits) {
    if (digit->op != Opcode::Axis || digit->axes & ~expr::kOuterAxes || factor != covered) return false;
    covered *= shape[digit->integer];
  }
  return linear.constant == 0 && covered == element_count(shape);
}

// Rounding keeps order, so a bound holds if it is rounded as the elements are.
float lowest_of(const ir::Program& program, const Expr& element) {
  const auto bound = [&](const Expr& term, const auto& of) -> float {
    if (term->type == expr::Type::Integer) return term->range.low >= 0 ? 0 : -INFINITY;
    if (term.is_constant()) return term->number;
    switch (term->op) {
      case Opcode::Load:
        if (term->memory.kind == expr::Memory::Kind::Table) return -INFINITY;
        // A load that is not wanted gives 0.
        return std::min(program[static_cast<ValueId>(term->memory.id)].lowest, 0.0f);
      case Opcode::Max:
        return std::max(of(0), of(1));
      case Opcode::Min:
        return std::min(of(0), of(1));
      case Opcode::Add:
        return of(0) + of(1);
      case Opcode::Mul:
        if (of(0) >= 0 && of(1) >= 0) return 0;
        return (term[0].is_constant() && of(0) > 0) || (term[1].is_constant() && of(1) > 0) ? of(0) * of(1)
                                                                                            : -INFINITY;
      case Opcode::Select:
        return std::min(of(1), of(2));
      case Opcode::Saturate:
        // It makes 0 of NaN.
        return std::floor(std::min({of(0), of(2), 0.0f}));
      default:
        return term->op == Opcode::Sigmoid || term->op == Opcode::Exp || term->op == Opcode::Abs ? 0
                                                                                                 : -INFINITY;
    }
  };
  // From the top down, which leaves out the arithmetic of indices.
  expr::ExprMap<float> known;
  const std::function<float(const Expr&)> lowest = [&](const Expr& term) {
    if (const auto found = known.find(term); found != known.end()) return found->second;
    const float least = bound(term, [&](size_t operand) { return lowest(term[operand]); });
    return known[term] = std::isnan(least) ? -INFINITY : least;
  };
  return lowest(element);
}

}  // namespace octavo::compiler
