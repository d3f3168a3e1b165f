#include "api/model_settings.h"

#include "base/error.h"
#include "engine/shapes.h"
#include "quantize/metadata.h"

namespace octavo::api {

std::optional<data::Preprocess> preprocess_for(const std::string& given,
                                               std::initializer_list<const Graph*> models) {
  if (!given.empty()) return data::Preprocess::parse(given);
  for (const Graph* model : models) {
    if (const auto steps = model ? quantization::stored_preprocess(*model) : std::nullopt) {
      return with_context("the preprocessing stored in the model",
                          [&] { return data::Preprocess::parse_steps(*steps); });
    }
  }
  return std::nullopt;
}

NamedShapes shapes_for(const engine::Engine& engine, const NamedShapes& given) {
  const auto& range = engine.options().range;
  if (given.empty() && range) return range->opt;
  return with_context(engine.options().source,
                      [&] { return engine::complete_shapes(engine.graph().inputs, given, 1); });
}

std::vector<Port> ports_for(const engine::Engine& engine) {
  std::vector<Port> ports = engine.graph().inputs;
  const auto& range = engine.options().range;
  if (!range) return ports;
  for (Port& port : ports) {
    port.shape = range->max.at(port.name);
    for (size_t axis = 0; axis < port.shape->size(); ++axis) {
      if ((*port.shape)[axis] != range->min.at(port.name)[axis]) (*port.shape)[axis] = kDynamic;
    }
  }
  return ports;
}

}  // namespace octavo::api
