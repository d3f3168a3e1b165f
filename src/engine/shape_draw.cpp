#include "engine/shape_draw.h"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>

namespace octavo::engine {

int64_t ShapeDraw::divisor_of(const std::string& input, size_t axis) const {
  const int64_t ends = std::gcd(range_.min.at(input)[axis], range_.max.at(input)[axis]);
  return std::max<int64_t>(std::gcd(ends, range_.opt.at(input)[axis]), 1);
}

NamedShapes ShapeDraw::next() {
  constexpr size_t kMostTries = 2000, kMostRemembered = 10'000;
  for (size_t i = 0; i < kMostTries && drawn_.size() < kMostRemembered; ++i) {
    if (const auto [shapes, is_new] = drawn_.insert(any()); is_new) return *shapes;
  }
  drawn_ = {any()};
  return *drawn_.begin();
}

NamedShapes ShapeDraw::any() {
  std::map<std::array<int64_t, 3>, int64_t> by_position;
  std::map<std::tuple<std::string, int64_t, int64_t>, int64_t> by_name;
  NamedShapes shapes = range_.min;
  for (const Port& port : inputs_) {
    Shape& shape = shapes.at(port.name);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const int64_t low = shape[axis], high = range_.max.at(port.name)[axis];
      const int64_t divisor = divisor_of(port.name, axis);
      int64_t step = std::min(grain_, divisor);
      while (divisor % step != 0) --step;
      int64_t size = step * random_.integer(low / step, high / step);
      size = by_position.try_emplace({static_cast<int64_t>(axis), low, high}, size).first->second;
      if (axis < port.dimension_names.size() && !port.dimension_names[axis].empty())
        size = by_name.try_emplace({port.dimension_names[axis], low, high}, size).first->second;
      shape[axis] = size;
    }
  }
  return shapes;
}

bool ShapeDraw::coarsen() {
  int64_t largest = 1;
  for (const auto& [input, low] : range_.min) {
    for (size_t axis = 0; axis < low.size(); ++axis) {
      if (low[axis] != range_.max.at(input)[axis]) largest = std::max(largest, divisor_of(input, axis));
    }
  }
  if (grain_ >= largest) return false;
  grain_ *= 2;
  return true;
}

}  // namespace octavo::engine
