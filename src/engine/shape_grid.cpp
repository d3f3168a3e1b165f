#include "engine/shape_grid.h"

#include "base/error.h"
#include "ops/infer.h"

namespace octavo::engine {
namespace {

using compiler::padding::SymbolicInputs;

bool takes_sizes(Graph graph, const SymbolicInputs& inputs, const Shape& values) try {
  for (size_t i = 0; i < graph.inputs.size(); ++i) graph.inputs[i].shape = shape_at(inputs.shapes[i], values);
  ops::infer_types(graph);
  return true;
} catch (const Error& error) {
  if (error.kind() != Error::Kind::BadInput) throw;
  return false;
}

int64_t step_of_symbol(const Graph& graph, const SymbolicInputs& inputs, size_t symbol) {
  const auto [least, most] = inputs.symbols[symbol];
  Shape values = inputs.least();
  int64_t step = 1;
  for (; step < most - least && (most - least) % (2 * step) == 0; step *= 2) {
    values[symbol] = least + step;
    if (takes_sizes(graph, inputs, values)) break;
  }
  return step;
}

}  // namespace

std::optional<std::vector<NamedShapes>> shape_grid(const Graph& graph, const SymbolicInputs& inputs,
                                                   size_t most) {
  std::vector<Shape> points(1);
  for (size_t symbol = 0; symbol < inputs.symbols.size(); ++symbol) {
    const int64_t step = step_of_symbol(graph, inputs, symbol);
    std::vector<Shape> longer;
    for (const Shape& point : points) {
      for (int64_t value = inputs.symbols[symbol].least; value <= inputs.symbols[symbol].most;
           value += step) {
        if (longer.size() == most) return std::nullopt;
        longer.emplace_back(point).push_back(value);
      }
    }
    points = std::move(longer);
  }
  std::vector<NamedShapes> grid(points.size());
  for (size_t at = 0; at < grid.size(); ++at) {
    for (size_t i = 0; i < graph.inputs.size(); ++i)
      grid[at][graph.inputs[i].name] = shape_at(inputs.shapes[i], points[at]);
  }
  return grid;
}

}  // namespace octavo::engine
