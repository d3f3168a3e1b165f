#include "ops/kernel.h"

#include <cstring>
#include <numeric>

#include "base/arithmetic.h"
#include "base/copy_bytes.h"
#include "base/parallel.h"

namespace octavo::ops {

Types one_output(DType type, Shape shape) {
  Types types(1);
  types[0].type = type;
  types[0].shape = std::move(shape);
  return types;
}

Types like_input(const Node&, InputTypes inputs) { return one_output(inputs[0]->type, inputs[0]->shape); }

const TensorType* given(InputTypes inputs, size_t index) {
  return index < inputs.size() ? inputs[index] : nullptr;
}

const Tensor* given(Inputs inputs, size_t index) {
  return index < inputs.size() && inputs[index] ? &inputs[index] : nullptr;
}

void expect_rank(const TensorType& tensor, std::string_view what, int64_t least, int64_t most) {
  if (tensor.rank() < least) fail_input("{} has {} axes, and needs at least {}", what, tensor.rank(), least);
  if (tensor.rank() > most) fail_input("{} has {} axes, and may have at most {}", what, tensor.rank(), most);
}

void expect_type(const TensorType& tensor, std::string_view what, DType type) {
  if (tensor.type != type) fail_input("{} must be {}, not {}", what, name_of(type), name_of(tensor.type));
}

void expect_indices(const TensorType& tensor, std::string_view what) {
  if (tensor.type != DType::Int32) expect_type(tensor, what, DType::Int64);
}

void expect_one_element(const TensorType* tensor, std::string_view what) {
  if (tensor) same_dimension(dimension_product(tensor->shape), 1, fmt::format("the size of {}", what));
}

void expect_shape(const TensorType& tensor, std::string_view what, const Shape& expected) {
  const auto agree = [](int64_t a, int64_t b) { return a == b || a == kDynamic || b == kDynamic; };
  if (!std::ranges::equal(tensor.shape, expected, agree))
    fail_input("{} must be {}, not {}", what, format_shape(expected), format_shape(tensor.shape));
}

int choice_of(const Node& node, std::string_view attribute, std::initializer_list<std::string_view> choices) {
  const std::string text = node.text(attribute, *choices.begin());
  const auto found = std::ranges::find(choices, text);
  if (found == choices.end()) fail_input("{} '{}' is not supported", attribute, text);
  return static_cast<int>(found - choices.begin());
}

int64_t same_dimension(int64_t a, int64_t b, std::string_view what) {
  if (a != b && a != kDynamic && b != kDynamic) fail_input("{} is {} where {} is needed", what, a, b);
  return a == kDynamic ? b : a;
}

int64_t dimension_product(std::span<const int64_t> dimensions) {
  return is_static(dimensions) ? element_count(dimensions) : kDynamic;
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  auto dimension = result.end() - std::ssize(shorter);
  for (const int64_t other : shorter) {
    if (*dimension == 1 || (*dimension == kDynamic && other != 1)) {
      *dimension = other;
    } else if (other != 1 && other != kDynamic && other != *dimension) {
      fail_input("{} and {} cannot be broadcast together", format_shape(a), format_shape(b));
    }
    ++dimension;
  }
  return result;
}

void expect_broadcasts_to(const TensorType& tensor, std::string_view what, const Shape& shape) {
  expect_shape({tensor.type, broadcast_shapes(tensor.shape, shape)}, fmt::format("{}, broadcast,", what),
               shape);
}

Shape normalise_axes(Shape axes, int64_t rank) {
  for (auto axis = axes.begin(); axis != axes.end(); ++axis) {
    *axis = normalise_axis(*axis, rank);
    if (std::find(axes.begin(), axis, *axis) != axis) fail_input("axis {} is listed twice", *axis);
  }
  return axes;
}

Shape all_axes(int64_t rank) {
  Shape axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

std::optional<Shape> known_integers(const TensorType& list) {
  constexpr int64_t kLongestList = 1 << 16;
  expect_indices(list, "a list of axes or sizes");
  expect_rank(list, "a list of axes or sizes", 0, 1);
  if (list.value) return to_integers(list.value);
  if (list.partial_value) return to_integers(list.partial_value);
  const int64_t length = dimension_product(list.shape);
  if (length == kDynamic || length > kLongestList) return std::nullopt;
  return Shape(length, kUnknown);
}

std::optional<Shape> known_dimensions(const TensorType& list) {
  std::optional<Shape> dimensions = known_integers(list);
  if (!dimensions) return std::nullopt;
  for (int64_t& dimension : *dimensions) {
    if (dimension < 0 && (list.value || dimension != kUnknown))
      fail_input("the size {} is negative", dimension);
    if (dimension == kUnknown) dimension = kDynamic;
  }
  return dimensions;
}

AroundAxis::AroundAxis(const Shape& shape, int64_t axis) {
  axis = normalise_axis(axis, std::ssize(shape));
  outer = element_count(std::span(shape).first(axis));
  length = shape[axis];
  inner = element_count(std::span(shape).subspan(axis + 1));
}

int64_t normalise_index(int64_t index, int64_t length) {
  if (index < -length || index >= length) fail_input("index {} is outside an axis of {}", index, length);
  return index < 0 ? index + length : index;
}

float scalar_float(const Tensor& tensor) { return to_floats(tensor.reshaped({}))[0]; }

int64_t scalar_integer(const Tensor& tensor) { return to_integers(tensor.reshaped({}))[0]; }

void copy_elements(const Tensor& from, Tensor& to) {
  if (from.byte_size() != to.byte_size()) fail_internal("a kernel's result has the wrong size");
  if (from.size() > 0 && from.bytes().data() != to.bytes().data())
    std::memmove(to.bytes().data(), from.bytes().data(), from.byte_size());
}

void fill(Tensor& tensor, const Tensor& value) {
  const std::span<std::byte> bytes = tensor.bytes();
  if (bytes.empty()) return;
  copy_bytes(value.bytes(), bytes.data());
  for (size_t done = value.byte_size(); done < bytes.size(); done *= 2)
    std::memcpy(bytes.data() + done, bytes.data(), std::min(done, bytes.size() - done));
}

void for_ranges(int64_t count, int64_t cost, const std::function<void(int64_t, int64_t)>& body) {
  constexpr int64_t kWorthATask = 1 << 16;
  const int64_t step = ceil_div(kWorthATask, std::max<int64_t>(cost, 1));
  parallel_for(ceil_div(count, step), [&](int64_t i) { body(i * step, std::min(count, (i + 1) * step)); });
}

void run_widened(Kernel kernel, bool integers_too, const Node& node, Inputs inputs, Outputs outputs) {
  const auto wide = [&](const Tensor& tensor) {
    return is_float(tensor.type()) ? DType::Float32 : integers_too ? DType::Int64 : tensor.type();
  };
  const auto is_wide = [&](const Tensor& tensor) { return tensor.type() == wide(tensor); };
  if (std::ranges::all_of(inputs, is_wide) && std::ranges::all_of(outputs, is_wide)) {
    kernel(node, inputs, outputs);
    return;
  }
  std::vector<Tensor> wide_inputs, wide_outputs;
  for (const Tensor& input : inputs) wide_inputs.push_back(cast(input, wide(input)));
  for (const Tensor& output : outputs)
    wide_outputs.push_back(is_wide(output) ? output : Tensor(wide(output), output.shape()));
  kernel(node, wide_inputs, wide_outputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i]) {
      copy_elements(cast(wide_outputs[i], outputs[i].type()), outputs[i]);
    } else {
      outputs[i] = wide_outputs[i];
    }
  }
}

void set_constant_input(Node& node, size_t index, Tensor value, const Upgrade& upgrade) {
  node.inputs.resize(std::max(node.inputs.size(), index + 1));
  node.inputs[index] = upgrade.names.fresh(fmt::format("{}/input_{}", node.name, index));
  upgrade.graph.constants[node.inputs[index]] = std::move(value);
}

void move_list_to_input(Node& node, const std::string& attribute, size_t index, const Upgrade& upgrade) {
  if (!node.has(attribute)) return;
  set_constant_input(node, index, make_vector(node.integers(attribute)), upgrade);
  node.attributes.erase(attribute);
}

void move_float_to_input(Node& node, const std::string& attribute, size_t index, const Upgrade& upgrade) {
  if (!node.has(attribute)) return;
  const DType type = upgrade.data ? upgrade.data->type : DType::Float32;
  set_constant_input(node, index, cast(make_scalar(node.real(attribute, 0)), type), upgrade);
  node.attributes.erase(attribute);
}

std::vector<Node> upgrade_axes(Node node, const Upgrade& upgrade) {
  if (upgrade.opset < 13) move_list_to_input(node, "axes", 1, upgrade);
  return {std::move(node)};
}

}  // namespace octavo::ops
