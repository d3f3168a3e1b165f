#include "passes/bounds/padded_graph.h"

#include <algorithm>

#include "base/error.h"
#include "expr/checks.h"
#include "ops/bounded/expression.h"
#include "ops/bounded/operators.h"
#include "ops/infer.h"
#include "ops/meaning.h"
#include "ops/registry.h"
#include "tensor/convert.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace octavo::passes::bounds {
namespace {

// A gibibyte of floats.
constexpr int64_t kLargestPadded = 1 << 28;
// As in the fuser: a trip through memory takes about as long as this many instructions.
constexpr int64_t kInstructionsOfAnElement = 24;

void spend(int64_t& left, int64_t work) {
  if (work > left) fail_input("at full capacity it would waste too much work");
  left -= work;
}

class SymbolicReader final : public ops::Reader {
 public:
  SymbolicReader(const Node& node, const Refs& tensors, ops::InputTypes types, size_t output,
                 const ops::TensorType& result)
      : Reader(node, types, output, result), tensors_(tensors) {}

 private:
  Expr element(size_t input, const Index& at, const Expr& wanted) override {
    return checked_only_if(wanted, tensors_[input]->element(at));
  }

  const Refs& tensors_;
};

// Where paths part and meet again, each would otherwise build the expression anew.
std::function<Expr(const Index&)> remembering(DType type, std::function<Expr(const Index&)> element) {
  return [type, element = std::move(element),
          known = std::vector<std::pair<Index, Expr>>()](const Index& at) mutable {
    constexpr size_t kMostPlaces = 256;
    for (const auto& [index, result] : known) {
      if (index == at) return result;
    }
    if (known.size() == kMostPlaces) fail_input("a tensor is read at too many places");
    return known.emplace_back(at, converted(element(at), expr::type_for(type))).second;
  };
}

}  // namespace

CapacityTypes::CapacityTypes(const Refs& tensors) : storage_(tensors.size()), pointers_(tensors.size()) {
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (!tensors[i]) continue;
    const Index& shape = tensors[i]->shape;
    pointers_[i] = &(storage_[i] = {tensors[i]->type, {}, tensors[i]->value});
    // Of an axis that has no bound, a meaning needs to know only that it is not broadcast.
    for (const Expr& extent : shape)
      storage_[i].shape.push_back(is_bounded({extent}) ? extent->range.high : 2);
  }
}

std::vector<ops::TensorType> CapacityTypes::results_of(const Node& node) const {
  std::vector<ops::TensorType> results = ops::infer_node(node, types());
  const auto is_fixed = [](const ops::TensorType& result) { return octavo::is_static(result.shape); };
  if (results.empty() || !std::ranges::all_of(results, is_fixed)) fail_input("nothing bounds its shape");
  return results;
}

std::string PaddedGraph::new_name(std::string_view part) {
  return names_.fresh(fmt::format("{}/{}", place.node->name, part));
}

Ref PaddedGraph::adopt(const std::string& tensor, const ops::TensorType& type) {
  const expr::Memory memory{expr::Memory::Kind::Tensor, std::ssize(loaded_), type.type};
  loaded_.push_back(tensor);
  const auto element = [memory, type](Index at) {
    if (element_count(type.shape) == 0) return converted(0, expr::type_for(type.type));
    for (size_t axis = 0; axis < at.size(); ++axis) at[axis] = clamp(at[axis], 0, type.shape[axis] - 1);
    const Expr position = flatten(at, type.shape);
    return type.value && position.is_constant() ? ops::constant_element(type.value, position->integer)
                                                : load(memory, position);
  };
  return std::make_shared<Symbolic>(Symbolic{type.type, extents_of(type.shape), element, tensor, type.value});
}

Ref PaddedGraph::constant(Tensor value) {
  const auto entry = patch_.constants.emplace(new_name("constant"), std::move(value)).first;
  return adopt(entry->first, ops::type_of(entry->second));
}

Ref PaddedGraph::define(DType type, Index shape, std::function<Expr(const Index&)> element) {
  auto tensor =
      std::make_shared<Symbolic>(Symbolic{type, std::move(shape), remembering(type, std::move(element))});
  if (is_float(type) || !is_short(tensor->shape)) return tensor;
  const Index elements = tensor->list();
  if (!is_static(elements)) return tensor;
  Shape integers;
  for (const Expr& known : elements) integers.push_back(to_integer(known)->integer);
  return constant(cast(make_tensor(capacity_of(tensor->shape), integers), type));
}

// Arithmetic on sizes must stay an expression, or their ranges would be lost.
bool PaddedGraph::stays_expression(DType type, const Index& shape) const {
  return place.is_in_loop || !is_bounded(shape) || (!is_float(type) && is_short(shape));
}

Ref PaddedGraph::compute(DType type, Index shape, std::function<Expr(const Index&)> element) {
  Ref tensor = define(type, std::move(shape), std::move(element));
  if (stays_expression(type, tensor->shape)) return tensor;
  tensor->element = adopt(store(*tensor), {type, capacity_of(tensor->shape)})->element;
  return tensor;
}

Ref PaddedGraph::masked(const Ref& tensor, const Expr& filling) {
  if (is_static(tensor->shape)) return tensor;
  return define(tensor->type, tensor->shape, [=](const Index& at) {
    return select(is_live(tensor->shape, at), tensor->element(at), filling);
  });
}

// Most of the work of a loop's body depends on the iteration and one axis at most, and is then done only
// once.
Expr PaddedGraph::with_invariants_stored(const Expr& element, const Shape& capacity) {
  // Each takes a kernel, so they are for large results, and for terms that are repeated often.
  constexpr int64_t kLeastElements = 1 << 15, kLeastRepeats = 32;
  const int64_t elements = element_count(capacity);
  if (elements < kLeastElements) return element;
  return expr::Rewriter([&](const Expr& term, expr::Rewriter&) -> std::optional<Expr> {
    if (expr::cost_of({&term, 1}) < kInstructionsOfAnElement) return term;
    Shape shape = capacity;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if ((term->axes & expr::only_axis(static_cast<int>(axis))) == 0) shape[axis] = 1;
    }
    if (element_count(shape) * kLeastRepeats > elements) return std::nullopt;
    const bool is_whole = term->type == expr::Type::Integer,
               is_narrow = is_whole && term->range.is_within(INT32_MIN, INT32_MAX);
    Symbolic table{is_narrow  ? DType::Int32
                   : is_whole ? DType::Int64
                              : DType::Float32,
                   extents_of(shape), [&](const Index&) { return term; }};
    const Expr entry = adopt(store(table), {table.type, shape})->element(expr::every_position(shape));
    return is_whole ? clamp(entry, term->range.low, term->range.high) : entry;
  })(element);
}

const std::string& PaddedGraph::store(Symbolic& tensor) {
  if (!tensor.stored.empty()) return tensor.stored;
  const Shape capacity = capacity_of(tensor.shape);
  const Index at = expr::every_position(capacity);
  const int64_t elements = element_count(capacity);
  const Expr element =
      elements == 0
          ? 0
          : with_invariants_stored(checked_only_if(is_live(tensor.shape, at), tensor.element(at)), capacity);
  if (!is_static(tensor.shape)) {
    if (elements > kLargestPadded) fail_input("at full capacity it would take too much memory");
    spend(budget_.elements, elements * (1 + expr::cost_of({&element, 1}) / kInstructionsOfAnElement));
  }
  ops::Expression expression(tensor.type, capacity, element);
  Refs inputs{constant(expression.program)};
  Ref result =
      add(ops::Expression::kOp, inputs, 1, {{ops::Expression::kComplaints, expression.complaints}})[0];
  for (const int64_t id : expression.tensors) patch_.added.back().inputs.push_back(loaded_[id]);
  return tensor.stored = result->stored;
}

Refs PaddedGraph::add(Node node, const Refs& inputs) {
  if (place.is_in_loop) fail_input("its body needs more than one expression");
  node.inputs.clear();
  for (const Ref& input : inputs) node.inputs.push_back(input ? store(*input) : "");
  const CapacityTypes padded(inputs);
  const std::vector<ops::TensorType> types = padded.results_of(node);
  const auto has_padding = [](const Ref& input) { return input && !is_static(input->shape); };
  if (const auto macs = ops::operator_of(node).macs;
      macs && (!place.is_reached.is(1) || std::ranges::any_of(inputs, has_padding)))
    spend(budget_.macs, macs(node, padded.types(), types[0]));
  Refs results(types.size());
  for (size_t i = 0; i < types.size(); ++i) {
    if (!node.has_output(i)) continue;
    node.outputs[i] = names_.fresh(node.outputs[i] + "/padded");
    results[i] = adopt(node.outputs[i], {types[i].type, types[i].shape});
  }
  patch_.added.push_back(std::move(node));
  return results;
}

Refs PaddedGraph::add(const char* op, const Refs& inputs, size_t outputs,
                      decltype(Node::attributes) attributes) {
  Node node{new_name("bounded"), op, {}, std::vector(outputs, place.node->outputs[0]), std::move(attributes)};
  for (std::string& output : node.outputs) output = output.empty() ? node.name : output;
  if (ops::find_bounded_operator(op)) node.attributes[ops::kStandsFor] = place.node->op;
  node.origins = place.node->origins;
  node.origins.insert(node.origins.begin(), place.node->name);
  return add(std::move(node), inputs);
}

Ref PaddedGraph::narrowed(const Ref& padded, Index shape) {
  if (!padded || padded->shape == shape) return padded;
  const Shape capacity = capacity_of(shape);
  if (capacity != capacity_of(padded->shape)) fail_input("its capacity does not follow from its inputs'");
  if (element_count(capacity) > kLargestPadded) fail_input("at full capacity it would take too much memory");
  if (ops::operator_of(*place.node).role != ops::Role::View) spend(budget_.elements, element_count(capacity));
  return std::make_shared<Symbolic>(
      Symbolic{padded->type, std::move(shape), padded->element, padded->stored});
}

Refs PaddedGraph::apply(const Node& node, const Refs& inputs,
                        const std::function<Index(const Shape&)>& extents) {
  const std::vector<ops::TensorType> types = CapacityTypes(inputs).results_of(node);
  std::vector<Index> shapes;
  shapes.reserve(types.size());
  for (const ops::TensorType& type : types) shapes.push_back(extents(type.shape));

  const auto is_brief = [](const Ref& input) { return !input || is_short(input->shape); };
  const auto has_no_bound = [](const Ref& input) { return input && !is_bounded(input->shape); };
  const bool is_size_arithmetic =
      stays_expression(types[0].type, shapes[0]) && std::ranges::all_of(inputs, is_brief);
  // Padding may be 0, and only an expression can tell its checks so.
  const bool checks_divisor = (node.op == "Div" || node.op == "Mod") && !is_float(types[0].type);
  if (ops::has_meaning(ops::operator_of(node)) &&
      (place.is_in_loop || is_size_arithmetic || checks_divisor || std::ranges::any_of(inputs, has_no_bound)))
    return interpret(node, inputs, shapes);

  Refs results = add(node, inputs);
  for (size_t i = 0; i < results.size(); ++i) results[i] = narrowed(results[i], std::move(shapes[i]));
  return results;
}

Refs PaddedGraph::interpret(const Node& node, const Refs& inputs, const std::vector<Index>& shapes) {
  const auto padded = std::make_shared<const CapacityTypes>(inputs);
  Refs results;
  for (const ops::TensorType& type : padded->results_of(node)) {
    const size_t output = results.size();
    results.push_back(compute(type.type, shapes[output], [=, is_reached = place.is_reached](const Index& at) {
      if (element_count(type.shape) == 0) return Expr(0);
      return checked_only_if(is_reached,
                             SymbolicReader(node, inputs, padded->types(), output, type).meaning(at));
    }));
    if (results.back()->element(expr::every_position(type.shape))->has_reductions)
      fail_input("an element of its result takes a reduction");
  }
  return results;
}

void PaddedGraph::expose(Symbolic& tensor, const std::string& name) {
  const Expr fault = std::exchange(requirements, 0);
  const auto vouched_for = [&](const Symbolic& of) {
    return store(
        *define(of.type, of.shape, [&](const Index& at) { return select(fault, 0, of.element(at)); }));
  };
  Node node{new_name("trim"), "Identity", {store(tensor)}, {name}};
  Shape axes;
  for (int64_t axis = 0; axis < tensor.rank(); ++axis) {
    if (!tensor.shape[axis].is_constant()) axes.push_back(axis);
  }
  if (!axes.empty()) {
    // The caller has a buffer for each.
    if (!exposed_.insert(tensor.stored).second)
      node.inputs[0] =
          add("Identity", {adopt(tensor.stored, {tensor.type, capacity_of(tensor.shape)})})[0]->stored;
    node.op = ops::kTrim;
    node.attributes["axes"] = axes;
    node.inputs.push_back(vouched_for({DType::Int64, {tensor.rank()}, entries_of(tensor.shape)}));
  } else if (!fault.is(0)) {
    node.inputs[0] = vouched_for(tensor);
  }
  patch_.added.push_back(std::move(node));
}

Expr PaddedGraph::Place::checked(const Expr& value, const Expr& is_valid, std::string_view complaint) const {
  return expr::checked(value, max(is_valid, negation(is_reached)),
                       fmt::format("{}: {}", node->label(), complaint));
}

Index PaddedGraph::parameters(const Symbolic& list) {
  expr::Rewriter unchecked([&](const Expr& term, expr::Rewriter& rewritten) -> std::optional<Expr> {
    if (!term->has_checks) return term;
    if (term->op != expr::Opcode::Check) return std::nullopt;
    const Expr is_valid = rewritten(term[1]);
    requirements = requirements + expr::checked(negation(is_valid), is_valid, term->text);
    return rewritten(term[0]);
  });
  Index entries = list.list();
  for (Expr& entry : entries) entry = unchecked(to_integer(entry));
  return entries;
}

void PaddedGraph::require(const Expr& is_valid, std::string_view complaint) {
  requirements =
      requirements + place.checked(both(place.is_reached, negation(is_valid)), is_valid, complaint);
}

Expr PaddedGraph::checked_extent(const Expr& extent) {
  require(negation(extent < 0), "a dimension is negative");
  return max(extent, 0);
}

}  // namespace octavo::passes::bounds
