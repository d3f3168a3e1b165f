#include "tensor/shape.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace octavo {
namespace {

Shape parse_dimensions(std::string_view text) {
  Shape shape;
  if (text == "scalar") return shape;
  for (const std::string& part : split(text, 'x')) {
    const auto dimension = parse_integer(part);
    if (!dimension || *dimension < 1) {
      fail_input("'{}' is not a shape; write whole numbers above 0, as in input:8x3x224x224", text);
    }
    shape.push_back(*dimension);
  }
  element_count(shape);
  return shape;
}

}  // namespace

bool is_static(std::span<const int64_t> shape) {
  return std::ranges::all_of(shape, [](int64_t dimension) { return dimension >= 0; });
}

int64_t element_count(std::span<const int64_t> shape) {
  int64_t count = 1;
  bool empty = false;
  for (const int64_t dimension : shape) {
    if (dimension < 0)
      fail_input("the shape {} has a dimension that is negative or unknown", format_shape(shape));
    empty = empty || dimension == 0;
    if (__builtin_mul_overflow(count, std::max<int64_t>(dimension, 1), &count) || count > kMostElements) {
      fail_input("the shape {} holds more than 2^40 elements", format_shape(shape));
    }
  }
  return empty ? 0 : count;
}

Shape strides_of(std::span<const int64_t> shape) {
  Shape strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis > 1; --axis) strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
  return strides;
}

int64_t normalise_axis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) fail_input("axis {} is out of range for a tensor of rank {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

std::string format_shape(std::span<const int64_t> shape) {
  if (shape.empty()) return "scalar";
  std::vector<std::string> parts;
  for (const int64_t dimension : shape)
    parts.push_back(dimension == kDynamic ? "?" : std::to_string(dimension));
  return join(parts, "x");
}

NamedShapes parse_named_shapes(std::string_view text) {
  NamedShapes shapes;
  for (const std::string& item : split(text, ',')) {
    const std::string_view entry = trim(item);
    const size_t colon = entry.rfind(':');
    const bool named = colon != std::string_view::npos;
    std::string_view name = named ? entry.substr(0, colon) : "";
    if (name.size() >= 2 && name.front() == '\'' && name.back() == '\'')
      name = name.substr(1, name.size() - 2);
    if (!shapes.emplace(name, parse_dimensions(named ? entry.substr(colon + 1) : entry)).second) {
      fail_input("'{}' gives the shape of '{}' twice", text, name);
    }
  }
  return shapes;
}

std::string format_named_shapes(const NamedShapes& shapes) {
  std::vector<std::string> parts;
  for (const auto& [name, shape] : shapes) parts.push_back(fmt::format("{}:{}", name, format_shape(shape)));
  return join(parts, ",");
}

}  // namespace octavo
