#include "engine/shape_ladder.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tensor/shape.h"

namespace octavo::engine {
namespace {

// The logarithm of the most that any input grows by.
double growth_between(const NamedShapes& low, const NamedShapes& high) {
  const auto size_of_input = [](const Shape& shape) {
    return std::max(static_cast<double>(element_count(shape)), 1.0);
  };
  double most = 0;
  for (const auto& [name, shape] : low)
    most = std::max(most, std::log(size_of_input(high.at(name)) / size_of_input(shape)));
  return most;
}

// A model's stride divides all three of the range's sizes, and is nearly always a power of two.
NamedShapes rung_between(const ShapeRange& range, NamedShapes low, const NamedShapes& high, double share) {
  for (auto& [name, shape] : low) {
    // A small batch is rounded coarsely, so the other axes make up for that.
    double correction = 1;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const int64_t from = shape[axis], to = high.at(name)[axis];
      if (from == to) continue;
      const int64_t divisor =
          std::gcd(std::gcd(range.min.at(name)[axis], range.opt.at(name)[axis]), range.max.at(name)[axis]);
      const int64_t step = divisor & -divisor;
      const double size = correction * std::pow(std::max(from, step), 1 - share) * std::pow(to, share);
      shape[axis] = std::clamp<int64_t>(step * std::llround(size / static_cast<double>(step)),
                                        std::max(from, step), to);
      if (axis == 0) correction = size / static_cast<double>(shape[0]);
    }
  }
  return low;
}

NamedShapes with_least_batch(const ShapeRange& range, NamedShapes shapes) {
  for (auto& [name, shape] : shapes) {
    if (!shape.empty()) shape[0] = range.min.at(name)[0];
  }
  return shapes;
}

}  // namespace

std::set<NamedShapes> shape_ladder(const ShapeRange& range) {
  constexpr double kLeastGrowth = 1.5, kMostSteps = 13;
  const double step = std::max(std::log(kLeastGrowth), growth_between(range.min, range.max) / kMostSteps);
  std::set<NamedShapes> rungs;
  for (const auto& [low, high] : {std::tie(range.min, range.opt), std::tie(range.opt, range.max)}) {
    const double steps = std::ceil(growth_between(low, high) / step);
    for (int i = 1; i < steps; ++i) rungs.insert(rung_between(range, low, high, i / steps));
    rungs.insert(with_least_batch(range, high));
  }
  for (const NamedShapes& end : {range.min, range.opt, range.max}) rungs.erase(end);
  return rungs;
}

}  // namespace octavo::engine
