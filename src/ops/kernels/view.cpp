#include "ops/kernel.h"

namespace octavo::ops {
namespace {

void run_view(const Node&, Inputs inputs, Outputs outputs) { copy_elements(inputs[0], outputs[0]); }

Types infer_flatten(const Node& node, InputTypes inputs) {
  const std::span<const int64_t> shape = inputs[0]->shape;
  int64_t axis = node.integer("axis", 1);
  if (axis != std::ssize(shape)) axis = normalise_axis(axis, std::ssize(shape));
  return one_output(inputs[0]->type,
                    {dimension_product(shape.first(axis)), dimension_product(shape.subspan(axis))});
}

Types infer_reshape(const Node& node, InputTypes inputs) {
  const TensorType& x = *inputs[0];
  const std::optional<Shape> wanted = known_integers(*inputs[1]);
  if (!wanted) return {};
  Shape shape = *wanted;
  // Copied dimensions cancel out, so the rest can be worked out even if those are dynamic.
  Shape rest_of_input = x.shape, rest_of_output;
  int64_t* inferred = nullptr;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    int64_t& length = shape[axis];
    if (length == 0 && !node.integer("allowzero", 0)) {
      if (axis >= x.shape.size()) fail_input("the input has no axis {} to copy", axis);
      length = x.shape[axis];
      if (length == 0) {
        rest_of_output.push_back(0);
      } else {
        rest_of_input[axis] = 1;
      }
    } else if (length == -1 && !inferred) {
      inferred = &length;
    } else if (length == kUnknown && !inputs[1]->value) {
      rest_of_output.push_back(length = kDynamic);
    } else if (length < 0) {
      fail_input("the new shape may hold one -1, and nothing else below 0");
    } else {
      rest_of_output.push_back(length);
    }
  }
  const int64_t have = dimension_product(rest_of_input), need = dimension_product(rest_of_output);
  if (have != kDynamic && need != kDynamic) {
    if (inferred ? need == 0 || have % need != 0 : have != need)
      fail_input("cannot reshape {} to {}", format_shape(x.shape), format_shape(shape));
    if (inferred) *inferred = have / need;
  }
  return one_output(x.type, shape);
}

Types infer_squeeze(const Node&, InputTypes inputs) {
  const TensorType &x = *inputs[0], *list = given(inputs, 1);
  if (list && !list->value) return {};
  const Shape axes = list ? normalise_axes(*known_integers(*list), x.rank()) : Shape();
  if (axes.empty() && !is_static(x.shape)) return {};
  Shape shape;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (axes.empty() ? x.shape[axis] == 1 : std::ranges::count(axes, axis) > 0) {
      same_dimension(x.shape[axis], 1, "a squeezed dimension");
    } else {
      shape.push_back(x.shape[axis]);
    }
  }
  return one_output(x.type, shape);
}

Types infer_unsqueeze(const Node&, InputTypes inputs) {
  if (!inputs[1]->value) return {};
  Shape shape = inputs[0]->shape;
  Shape axes = normalise_axes(*known_integers(*inputs[1]), inputs[0]->rank() + inputs[1]->value.size());
  std::ranges::sort(axes);
  for (const int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  return one_output(inputs[0]->type, shape);
}

constexpr std::string_view kNoTraining = "training mode is not supported; export the model for inference";

Types infer_dropout(const Node&, InputTypes inputs) {
  const TensorType &x = *inputs[0], *training = given(inputs, 2);
  if (training && training->value && scalar_integer(training->value)) fail_input("{}", kNoTraining);
  return {{x.type, x.shape}, {DType::Bool, x.shape}};
}

void run_dropout(const Node&, Inputs inputs, Outputs outputs) {
  if (const Tensor* training = given(inputs, 2); training && scalar_integer(*training))
    fail_input("{}", kNoTraining);
  copy_elements(inputs[0], outputs[0]);
  if (given(outputs, 1)) fill(outputs[1], make_scalar(true));
}

std::vector<Node> upgrade_dropout(Node node, const Upgrade& upgrade) {
  if (upgrade.opset < 12) node.attributes.erase("ratio");
  return {std::move(node)};
}

Expr view_element(Reader& in, const Index& at) {
  return in.read(0, expr::before_reshape(at, in.shape(0), in.result.shape));
}

Expr dropout_element(Reader& in, const Index& at) {
  Expr element = in.output == 0 ? in.read(0, at) : 1;
  if (!in.node.has_input(2)) return element;
  const Expr training = to_integer(in.only(2));
  const std::string complaint = fmt::format("{}: {}", in.node.label(), kNoTraining);
  return select(in.checked(training, equal(training, 0), complaint), 0, element);
}

}  // namespace

std::vector<Operator> view_operators() {
  return {
      {.name = "Identity", .infer = like_input, .run = run_view, .role = Role::View, .element = view_element},
      {.name = "Flatten",
       .attributes = {"axis"},
       .infer = infer_flatten,
       .run = run_view,
       .role = Role::View,
       .element = view_element},
      {.name = "Reshape",
       .inputs = {2, 2},
       .attributes = {"allowzero"},
       .infer = infer_reshape,
       .run = run_view,
       .role = Role::View,
       .element = view_element},
      {.name = "Squeeze",
       .inputs = {1, 2},
       .infer = infer_squeeze,
       .run = run_view,
       .role = Role::View,
       .upgrade = upgrade_axes,
       .element = view_element},
      {.name = "Unsqueeze",
       .inputs = {2, 2},
       .infer = infer_unsqueeze,
       .run = run_view,
       .role = Role::View,
       .upgrade = upgrade_axes,
       .element = view_element},
      {.name = "Dropout",
       .inputs = {1, 3},
       .outputs = {1, 2},
       .attributes = {"seed"},
       .infer = infer_dropout,
       .run = run_dropout,
       .upgrade = upgrade_dropout,
       .accepts = Accepts::Floats,
       .limits = "No training mode",
       .element = dropout_element},
  };
}

}  // namespace octavo::ops
