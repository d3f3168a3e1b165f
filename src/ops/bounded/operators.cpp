#include "ops/bounded/operators.h"

#include "base/copy_bytes.h"
#include "ops/bounded/expression.h"
#include "ops/evaluate.h"
#include "ops/kernel.h"
#include "ops/registry.h"
#include "ops/strided.h"

namespace octavo::ops {
namespace {

// The node of ONNX's own operator, on the first inputs.
Node unbounded_form(Node node, const char* op, size_t inputs) {
  node.op = op;
  node.inputs.resize(inputs);
  node.outputs.resize(1);
  node.attributes.erase(kStandsFor);
  return node;
}

void copy_with_padding(const Tensor& from, Tensor& to) {
  std::ranges::fill(to.bytes(), std::byte{0});
  copy_bytes(from.bytes(), to.bytes().data());
}

Types infer_compact(const Node&, InputTypes inputs) {
  return {{DType::Int64, {element_count(inputs[0]->shape)}}, {DType::Int64, {}}};
}

void run_compact(const Node& node, Inputs inputs, Outputs outputs) {
  const Tensor marks = inputs[0].reshaped({inputs[0].size()});
  const Tensor found = evaluate(unbounded_form(node, "NonZero", 1), {&marks, 1})[0];
  copy_with_padding(found, outputs[0]);
  outputs[1].values<int64_t>()[0] = found.size();
}

Types infer_suppress(const Node& node, InputTypes inputs) {
  find_operator("NonMaxSuppression")->infer(node, inputs.first(5));
  return {{DType::Int64, {to_integers(inputs[5]->value).at(1), 3}}, {DType::Int64, {}}};
}

void run_suppress(const Node& node, Inputs inputs, Outputs outputs) {
  std::vector<Tensor> own(inputs.begin(), inputs.begin() + 5);
  own[2] = make_scalar(std::min(scalar_integer(inputs[2]), to_integers(inputs[5])[0]));
  const Tensor selected = evaluate(unbounded_form(node, "NonMaxSuppression", own.size()), own)[0];
  const int64_t count = std::min(selected.dim(0), outputs[0].dim(0));
  copy_with_padding(trimmed(selected, {count, 3}), outputs[0]);
  outputs[1].values<int64_t>()[0] = count;
}

void run_counted_roi_align(const Node& node, Inputs inputs, Outputs outputs) {
  const int64_t count = scalar_integer(inputs[3]);
  const std::vector own{inputs[0], trimmed(inputs[1], {count, 4}), trimmed(inputs[2], {count})};
  copy_with_padding(evaluate(unbounded_form(node, "RoiAlign", own.size()), own)[0], outputs[0]);
}

Operator counted_roi_align() {
  Operator op = *find_operator("RoiAlign");
  op.name = kCountedRoiAlign;
  op.inputs = {4, 4};
  op.attributes.emplace_back(kStandsFor);
  op.run = run_counted_roi_align;
  return op;
}

Types infer_trim(const Node& node, InputTypes inputs) {
  Shape shape = inputs[0]->shape;
  for (const int64_t axis : node.integers("axes")) shape.at(axis) = kDynamic;
  return one_output(inputs[0]->type, shape);
}

void run_trim(const Node&, Inputs inputs, Outputs outputs) {
  outputs[0] = trimmed(inputs[0], to_integers(inputs[1]));
}

}  // namespace

const Operator* find_bounded_operator(std::string_view name) {
  static const std::vector<Operator> operators{
      expression_operator(),
      counted_roi_align(),
      {.name = kCompact,
       .outputs = {2, 2},
       .attributes = {kStandsFor},
       .infer = infer_compact,
       .run = run_compact,
       .accepts = Accepts::Bools},
      {.name = kSuppress,
       .inputs = {6, 6},
       .outputs = {2, 2},
       .attributes = {"center_point_box", kStandsFor},
       .infer = infer_suppress,
       .run = run_suppress},
      {.name = kTrim, .inputs = {2, 2}, .attributes = {"axes"}, .infer = infer_trim, .run = run_trim},
  };
  const auto found = std::ranges::find(operators, name, &Operator::name);
  return found == operators.end() ? nullptr : &*found;
}

Tensor trimmed(const Tensor& padded, const Shape& shape) {
  if (!std::ranges::equal(shape, padded.shape(), std::less_equal()))
    fail_internal("{} is more than the capacity of {}", format_shape(shape), format_shape(padded.shape()));
  if (shape == padded.shape()) return padded;
  Tensor corner(padded.type(), shape);
  if (corner.size() > 0) copy_box(padded, 0, shape, strides_of(padded.shape()), corner);
  return corner;
}

}  // namespace octavo::ops
