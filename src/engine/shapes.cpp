#include "engine/shapes.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "tensor/shape.h"

namespace octavo::engine {
namespace {

bool nowhere_above(const Shape& low, const Shape& high) {
  return std::ranges::equal(low, high, std::less_equal<>());
}

void check_fits(const Port& port, const Shape& shape) {
  const auto fits = [](int64_t declared, int64_t given) { return declared == kDynamic || declared == given; };
  if (port.shape && !std::ranges::equal(*port.shape, shape, fits)) {
    fail_input("input '{}' has the shape {}, but the model takes {}", port.name, format_shape(shape),
               format_shape(*port.shape));
  }
}

Shape default_shape(const Port& port, int64_t batch) {
  Shape shape = port.shape.value_or(Shape{kDynamic, kDynamic});
  if (!shape.empty() && shape[0] == kDynamic && batch > 0) shape[0] = batch;
  if (is_static(shape)) return shape;
  Shape example = port.shape.value_or(Shape{1, 3, 224, 224});
  for (size_t axis = 0; axis < example.size(); ++axis) {
    if (example[axis] == kDynamic) example[axis] = axis == 0 ? 1 : 224;
  }
  fail_input("input '{}' has {}; give a shape for it, such as --shapes {}:{}", port.name,
             port.shape ? "the dynamic shape " + format_shape(*port.shape) : "no declared shape", port.name,
             format_shape(example));
}

}  // namespace

const Port& input_named(std::span<const Port> inputs, const std::string& name) {
  if (name.empty() && inputs.size() == 1) return inputs[0];
  const auto found = std::ranges::find(inputs, name, &Port::name);
  if (found != inputs.end()) return *found;
  std::vector<std::string> names;
  for (const Port& input : inputs) names.push_back("'" + input.name + "'");
  if (name.empty()) fail_input("say which input is meant: the model has {}", join_some(names));
  fail_input("the model has no input '{}'; it has {}", name, names.empty() ? "none" : join_some(names));
}

NamedShapes complete_shapes(std::span<const Port> inputs, const NamedShapes& given, int64_t batch) {
  NamedShapes shapes;
  for (const auto& [name, shape] : given) {
    const Port& port = input_named(inputs, name);
    check_fits(port, shape);
    shapes[port.name] = shape;
  }
  for (const Port& port : inputs) {
    if (!shapes.contains(port.name)) shapes[port.name] = default_shape(port, batch);
  }
  return shapes;
}

ShapeRange complete_range(std::span<const Port> inputs, const ShapeRange& given) {
  const NamedShapes& opt = !given.opt.empty() ? given.opt : !given.max.empty() ? given.max : given.min;
  ShapeRange range{complete_shapes(inputs, given.min.empty() ? opt : given.min, 1),
                   complete_shapes(inputs, opt, 1),
                   complete_shapes(inputs, given.max.empty() ? opt : given.max, 1)};
  for (const auto& [name, shape] : range.opt) {
    if (!nowhere_above(range.min[name], shape) || !nowhere_above(shape, range.max[name])) {
      fail_input("input '{}' needs min <= opt <= max in every dimension, but has {}, {} and {}", name,
                 format_shape(range.min[name]), format_shape(shape), format_shape(range.max[name]));
    }
  }
  return range;
}

void check_in_range(const ShapeRange& range, const NamedShapes& shapes) {
  for (const auto& [name, shape] : shapes) {
    const Shape &low = range.min.at(name), &high = range.max.at(name);
    if (!nowhere_above(low, shape) || !nowhere_above(shape, high)) {
      fail_input(
          "input '{}' has the shape {}, outside the engine's range of {} to {}; build it with wider "
          "--min-shapes and --max-shapes",
          name, format_shape(shape), format_shape(low), format_shape(high));
    }
  }
}

Error with_disagreement(const Error& error, std::span<const Port> inputs, const NamedShapes& shapes) {
  if (error.kind() != Error::Kind::BadInput) return error;
  struct Axis {
    const Port* input;
    size_t position;
    int64_t size;
  };
  std::map<std::string_view, Axis> first;
  for (const Port& input : inputs) {
    const auto given = shapes.find(input.name);
    if (given == shapes.end() || given->second.size() != input.dimension_names.size()) continue;
    for (size_t i = 0; i < input.dimension_names.size(); ++i) {
      const std::string& name = input.dimension_names[i];
      // Some exporters call every open axis "?".
      if (name.empty() || name == "?") continue;
      const Axis& other = first.try_emplace(name, Axis{&input, i, given->second[i]}).first->second;
      if (other.size == given->second[i]) continue;
      return {
          error.kind(),
          fmt::format("{}; the model's dimension '{}' is {} on axis {} of input '{}', but {} on axis {} of "
                      "input '{}'",
                      error.what(), name, other.size, other.position, other.input->name, given->second[i], i,
                      input.name)};
    }
  }
  return error;
}

}  // namespace octavo::engine
