#include "runtime/plan.h"

#include <algorithm>

namespace octavo::runtime {

using namespace ir;

void Frontier::include(size_t index, const Step& step) {
  ends[step.branch] = std::max(ends[step.branch], static_cast<uint32_t>(index + 1));
}

void Frontier::join(const Frontier& other) {
  std::ranges::transform(ends, other.ends, ends.begin(), std::ranges::max);
}

void Frontier::intersect(const Frontier& other) {
  std::ranges::transform(ends, other.ends, ends.begin(), std::ranges::min);
}

bool Frontier::contains(const Frontier& other) const {
  return std::ranges::equal(ends, other.ends, std::greater_equal());
}

Step outline_step(const Program& program, size_t first_layer, size_t layer_count) {
  Step step{.first_layer = first_layer, .layer_count = layer_count};
  std::vector<ValueId> internal;
  for (const Layer& layer : std::span(program.layers).subspan(first_layer, layer_count)) {
    for (const ValueId id : layer.reads()) {
      if (std::ranges::count(internal, program.owner(id)) == 0) step.reads.push_back(id);
    }
    const bool is_last = &layer == &program.layers[first_layer + layer_count - 1];
    for (const ValueId id : layer.writes()) {
      if (is_last || program.is_needed_from(first_layer + layer_count, id)) step.writes.push_back(id);
      internal.push_back(id);
    }
  }
  return step;
}

}  // namespace octavo::runtime
