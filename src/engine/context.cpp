#include "engine/context.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/interrupt.h"
#include "tensor/shape.h"

namespace octavo::engine {

using ir::Value;
using ir::ValueId;

Context::Context(std::shared_ptr<Engine> engine, size_t most_bytes)
    : engine_(std::move(engine)),
      most_bytes_(most_bytes),
      parts_(*engine_),
      executor_(engine_->device()->primary.backend, std::bind_front(&PartContexts::run, &parts_)) {
  executor_.reserve(std::min(engine_->context_bytes(), most_bytes));
}

void Context::find_plan(const NamedTensors& inputs) {
  for (const Port& port : engine_->graph().inputs) {
    const auto given = inputs.find(port.name);
    if (given == inputs.end() || !given->second)
      fail_input("{}: input '{}' is missing", engine_->options().source, port.name);
    if (given->second.type() != port.type) {
      fail_input("{}: input '{}' is {}, but the model takes {}", engine_->options().source, port.name,
                 name_of(given->second.type()), name_of(port.type));
    }
  }
  const auto same = [](const auto& known, const auto& given) {
    return known.first == given.first && known.second == given.second.shape();
  };
  if (shapes_ && std::ranges::equal(*shapes_, inputs, same)) return;

  NamedShapes shapes;
  for (const auto& [name, tensor] : inputs) shapes[name] = tensor.shape();
  shapes_.reset();
  tail_.reset();
  plan_ = engine_->plan(shapes);
  if (plan_->memory.bytes > most_bytes_) {
    fail_input("{}: the shapes {} need {} bytes of working memory, and this context may take {}",
               engine_->options().source, format_named_shapes(shapes), plan_->memory.bytes, most_bytes_);
  }
  shapes_ = std::move(shapes);
}

void Context::select(const std::shared_ptr<const runtime::Plan>& plan) {
  if (std::exchange(plan_, plan) != plan) {
    shapes_.reset();
    tail_.reset();
  }
  executor_.select(plan_);
}

void Context::upload(const NamedTensors& inputs) {
  allow_interrupt();
  find_plan(inputs);
  executor_.select(plan_);
  const ir::Program& program = executor_.plan().program;
  for (const ValueId id : program.inputs) executor_.upload(id, inputs.at(program[id].name).bytes());
}

void Context::download(NamedTensors& outputs, const Tail::Timer& timer) {
  const runtime::Plan& plan = executor_.plan();
  const auto is_output = [&](const std::string& name) {
    return std::ranges::count(engine_->graph().outputs, name, &Port::name) > 0;
  };
  if (plan.tail && !tail_) tail_.emplace(*plan.tail, parts_);
  std::vector<ValueId> padded;
  for (const ValueId id : plan.program.outputs) {
    const Value& value = plan.program[id];
    if (plan.tail && tail_->shape_of_padded(value.name) && !is_output(value.name)) {
      padded.push_back(id);
      continue;
    }
    Tensor& tensor = outputs[value.name];
    if (!tensor || tensor.type() != value.type || tensor.shape() != value.shape)
      tensor = Tensor(value.type, value.shape);
    executor_.download(id, tensor.bytes());
  }
  executor_.stream().synchronize();
  if (!plan.tail) return;

  for (const ValueId id : padded) {
    const Value& value = plan.program[id];
    Shape shape = value.shape;
    shape[0] = outputs.at(*tail_->shape_of_padded(value.name)).values<int64_t>()[0];
    Tensor& rows = outputs[value.name] = Tensor(value.type, shape);
    executor_.download(id, rows.bytes());
  }
  if (!padded.empty()) executor_.stream().synchronize();
  NamedTensors passed;
  for (const Port& input : plan.tail->inputs) passed[input.name] = outputs.at(input.name);
  for (auto& [name, tensor] : tail_->run(passed, timer)) outputs[name] = std::move(tensor);
  std::erase_if(outputs, [&](const auto& entry) { return !is_output(entry.first); });
}

// A port that shares its memory with another port, or is only part of a buffer, is copied.
runtime::Borrowed Context::borrow(const NamedTensors& inputs, const NamedTensors& outputs) const {
  const ir::Program& program = plan_->program;
  runtime::Borrowed borrowed;
  for (const auto& [ports, tensors] :
       {std::tie(program.inputs, inputs), std::tie(program.outputs, outputs)}) {
    for (const ValueId id : ports) {
      const Value& owner = program[program.owner(id)];
      const Bytes bytes = tensors.at(program[id].name).bytes();
      if (!owner.constant && owner.byte_size() == bytes.size() &&
          engine_->device()->backend().can_borrow(bytes.data(), bytes.size()))
        borrowed.try_emplace(program.owner(id), const_cast<std::byte*>(bytes.data()));
    }
  }
  return borrowed;
}

NamedTensors Context::as_outputs_of_program(const NamedTensors& buffers) const {
  const std::string& source = engine_->options().source;
  const auto names = buffer_names(*plan_);
  if (!names)
    fail_input("{}: the shapes of its outputs depend on the data, so it must be called with run", source);
  NamedTensors outputs;
  for (const ValueId id : plan_->program.outputs) {
    const Value& value = plan_->program[id];
    const auto given = buffers.find(names->at(value.name));
    if (given == buffers.end() || given->second.type() != value.type ||
        given->second.shape() != value.shape) {
      fail_input(
          "{}: the shapes of its outputs depend on the data, so it must be called with run, or be given a {} "
          "tensor of {} for '{}'",
          source, name_of(value.type), format_shape(value.shape), names->at(value.name));
    }
    outputs[value.name] = given->second;
  }
  return outputs;
}

void Context::enqueue(const NamedTensors& inputs, NamedTensors outputs, void* stream) {
  find_plan(inputs);
  const ir::Program& program = plan_->program;
  const std::string& source = engine_->options().source;
  if (plan_->tail) outputs = as_outputs_of_program(outputs);
  for (const ValueId id : program.outputs) {
    const Value& value = program[id];
    const Tensor& given = outputs[value.name];
    if (!given || given.type() != value.type || given.shape() != value.shape)
      fail_input("{}: output '{}' needs a {} tensor of {}", source, value.name, name_of(value.type),
                 format_shape(value.shape));
  }
  const runtime::Borrowed borrowed = borrow(inputs, outputs);
  const auto is_in_place = [&](ValueId id, const Tensor& tensor) {
    const auto lent = borrowed.find(program.owner(id));
    return lent != borrowed.end() && lent->second == tensor.bytes().data();
  };
  executor_.select(plan_, borrowed);
  executor_.stream().follow(stream);
  for (const ValueId id : program.inputs) {
    if (const Tensor& input = inputs.at(program[id].name); !is_in_place(id, input))
      executor_.upload(id, input.bytes());
  }
  executor_.enqueue();
  for (const ValueId id : program.outputs) {
    if (Tensor& output = outputs.at(program[id].name); !is_in_place(id, output))
      executor_.download(id, output.bytes());
  }
  executor_.stream().precede(stream);
}

void Context::run(const NamedTensors& inputs, NamedTensors& outputs) {
  upload(inputs);
  executor_.enqueue();
  download(outputs);
}

NamedTensors Context::run(const NamedTensors& inputs, const runtime::Observer& observer) {
  upload(inputs);
  if (observer) {
    executor_.run_observed(observer);
  } else {
    executor_.enqueue();
  }
  NamedTensors outputs;
  download(outputs);
  return outputs;
}

}  // namespace octavo::engine
