#include "engine/parts.h"

#include <algorithm>

#include "engine/context.h"
#include "graph/equal.h"

namespace octavo::engine {
namespace {

// A part may hold constants that follow from the model's shapes, so there is no end of different ones.
constexpr size_t kMostParts = 64;

template <class Made>
using ByPart = std::list<std::pair<Graph, std::shared_ptr<Made>>>;

template <class Made>
std::shared_ptr<Made> find_recent(ByPart<Made>& parts, const Graph& part) {
  const auto found =
      std::ranges::find_if(parts, [&](const auto& entry) { return are_equal(entry.first, part); });
  if (found == parts.end()) return nullptr;
  parts.splice(parts.begin(), parts, found);
  return found->second;
}

template <class Made>
std::shared_ptr<Made> add_recent(ByPart<Made>& parts, Graph part, std::shared_ptr<Made> made) {
  if (parts.size() == kMostParts) parts.pop_back();
  return parts.emplace_front(std::move(part), std::move(made)).second;
}

}  // namespace

std::shared_ptr<Engine> PartEngines::find_or_make(const Graph& part, const std::shared_ptr<Device>& device) {
  std::unique_lock lock(mutex_);
  if (auto known = find_recent(engines_, part)) return known;
  lock.unlock();
  auto made = std::make_shared<Engine>(part, device);
  lock.lock();
  if (auto known = find_recent(engines_, part)) return known;
  return add_recent(engines_, part, std::move(made));
}

NamedTensors PartContexts::run(const Graph& part, const NamedTensors& inputs) {
  return context_for(part, inputs)->run(inputs);
}

std::shared_ptr<Context> PartContexts::context_for(const Graph& part, const NamedTensors& inputs) {
  Graph model = part;
  model.inputs.clear();
  for (const auto& [name, tensor] : inputs) model.inputs.push_back({name, tensor.type()});
  for (Port& output : model.outputs) output.shape.reset();
  std::shared_ptr<Context> context = find_recent(contexts_, model);
  if (!context) {
    context = std::make_shared<Context>(whole_.parts().find_or_make(model, whole_.device()));
    add_recent(contexts_, std::move(model), context);
  }
  return context;
}

}  // namespace octavo::engine
