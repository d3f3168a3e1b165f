#include "octavo/engine.h"

#include "engine/context.h"
#include "engine/engine_file.h"
#include "tensor/shape.h"

namespace octavo {

NamedTensors Context::run(const NamedTensors& inputs) { return context_->run(inputs); }

void Context::run(const NamedTensors& inputs, NamedTensors& outputs) { context_->run(inputs, outputs); }

void Context::enqueue(const NamedDeviceTensors& inputs, const NamedDeviceTensors& outputs, void* stream) {
  const auto wrap = [](const NamedDeviceTensors& given) {
    NamedTensors tensors;
    for (const auto& [name, tensor] : given)
      tensors[name] = Tensor::wrap(tensor.type, tensor.shape, tensor.data);
    return tensors;
  };
  context_->enqueue(wrap(inputs), wrap(outputs), stream);
}

Engine::Engine(const std::string& path, const DeviceOptions& device)
    : engine_(engine::open_engine(path, engine::open_device(device))) {
  engine_->prepare_tuned_shapes();
}

const std::vector<Port>& Engine::inputs() const { return engine_->graph().inputs; }

const std::vector<Port>& Engine::outputs() const { return engine_->graph().outputs; }

const std::optional<ShapeRange>& Engine::shape_range() const { return engine_->options().range; }

std::optional<int> Engine::gpu() const { return engine_->device()->backend().gpu(); }

void Engine::prepare(const NamedShapes& inputs) const {
  engine_->plan(inputs, engine::PlanCache::Keep::Always);
}

std::optional<NamedShapes> Engine::output_shapes(const NamedShapes& inputs) const {
  return engine_->output_shapes(inputs);
}

std::optional<NamedShapes> Engine::output_capacities(const NamedShapes& inputs) const {
  if (auto fixed = output_shapes(inputs)) return fixed;
  const auto plan = engine_->plan(inputs);
  const auto names = engine::buffer_names(*plan);
  if (!names) return std::nullopt;
  NamedShapes shapes;
  for (const ir::ValueId id : plan->program.outputs)
    shapes[names->at(plan->program[id].name)] = plan->program[id].shape;
  return shapes;
}

Tensor Engine::pinned_tensor(DType type, Shape shape) const {
  const runtime::Buffer buffer =
      engine_->device()->backend().allocate_pinned(element_count(shape) * size_of(type));
  return Tensor::wrap(type, std::move(shape), buffer.data(), buffer.memory);
}

size_t Engine::context_bytes() const { return engine_->context_bytes(); }

Context Engine::create_context() const { return create_context(SIZE_MAX); }

Context Engine::create_context(size_t most_bytes) const {
  return Context(std::make_shared<engine::Context>(engine_, most_bytes));
}

}  // namespace octavo
