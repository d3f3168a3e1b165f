#include "octavo/engine.h"

#include "engine/context.h"
#include "engine/engine_file.h"

namespace octavo {

NamedTensors Context::run(const NamedTensors& inputs) { return context_->run(inputs); }

void Context::run(const NamedTensors& inputs, NamedTensors& outputs) { context_->run(inputs, outputs); }

Engine::Engine(const std::string& path, const DeviceOptions& device)
    : engine_(engine::open_engine(path, engine::open_device(device))) {}

const std::vector<Port>& Engine::inputs() const { return engine_->graph().inputs; }

const std::vector<Port>& Engine::outputs() const { return engine_->graph().outputs; }

const std::optional<ShapeRange>& Engine::shape_range() const { return engine_->options().range; }

Context Engine::create_context() const { return Context(std::make_shared<engine::Context>(engine_)); }

}  // namespace octavo
