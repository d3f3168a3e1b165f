#include "backends/cpu/platform/itinerary.h"

#include <vector>

#include "base/scoped.h"

namespace octavo::cpu {
namespace {

struct Itinerary {
  bool is_known = false;
  std::vector<const WeightReader*> readers;
  size_t position = 0;
};

}  // namespace

std::function<void()> with_itinerary(std::function<void()> kernels) {
  return [kernels = std::move(kernels), own = Itinerary{}]() mutable {
    if (!own.is_known) own = {};
    own.position = 0;
    const Scoped following(&own);
    kernels();
    own.is_known = true;
  };
}

const WeightReader* announce(const WeightReader& reader) {
  if (!Scoped<Itinerary*>::current()) return nullptr;
  auto& [is_known, readers, position] = **Scoped<Itinerary*>::current();
  if (!is_known) readers.push_back(&reader);
  return ++position < readers.size() ? readers[position] : nullptr;
}

}  // namespace octavo::cpu
