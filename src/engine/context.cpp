#include "engine/context.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/interrupt.h"
#include "engine/shapes.h"
#include "tensor/shape.h"

namespace octavo::engine {

using ir::Value;
using ir::ValueId;

namespace {

NamedShapes shapes_of_inputs(const NamedTensors& inputs) {
  NamedShapes shapes;
  for (const auto& [name, tensor] : inputs) shapes[name] = tensor.shape();
  return shapes;
}

void fit_output(Tensor& tensor, DType type, const Shape& shape) {
  if (!tensor || tensor.type() != type || tensor.shape() != shape) tensor = Tensor(type, shape);
}

// For the work of a call that has its plan. The engine does the same for an error in planning.
template <class Work>
void noting_disagreement(const Engine& engine, const NamedTensors& inputs, const Work& work) try {
  work();
} catch (const Error& error) {
  throw with_disagreement(error, engine.graph().inputs, shapes_of_inputs(inputs));
}

}  // namespace

Context::Context(std::shared_ptr<Engine> engine, size_t most_bytes)
    : engine_(std::move(engine)),
      most_bytes_(most_bytes),
      parts_(*engine_),
      executor_(engine_->device()->primary.backend, std::bind_front(&PartContexts::run, &parts_)) {
  executor_.reserve(std::min(engine_->context_bytes(), most_bytes));
}

void Context::check_types(const NamedTensors& inputs) const {
  for (const Port& port : engine_->graph().inputs) {
    const auto given = inputs.find(port.name);
    if (given == inputs.end() || !given->second)
      fail_input("{}: input '{}' is missing", engine_->options().source, port.name);
    if (given->second.type() != port.type) {
      fail_input("{}: input '{}' is {}, but the model takes {}", engine_->options().source, port.name,
                 name_of(given->second.type()), name_of(port.type));
    }
  }
}

void Context::check_output(const Tensor& given, const std::string& name, DType type,
                           const Shape& shape) const {
  if (given && given.type() == type && given.shape() == shape) return;
  fail_input("{}: output '{}' needs a {} tensor of {}", engine_->options().source, name, name_of(type),
             format_shape(shape));
}

void Context::record_range_plans() {
  if (has_recorded_range_) return;
  for (const auto& plan : engine_->range_plans()) {
    if (plan->memory.bytes <= most_bytes_) executor_.prepare(plan);
  }
  has_recorded_range_ = true;
}

std::optional<Buckets::Call> Context::select_bucket(const NamedTensors& inputs) {
  if (!engine_->buckets()) return std::nullopt;
  check_types(inputs);
  std::optional<Buckets::Call> call = engine_->find_bucket(shapes_of_inputs(inputs));
  if (!call || call->plan->memory.bytes > most_bytes_) return std::nullopt;
  select(call->plan);
  return call;
}

void Context::run_bucket(const Buckets::Call& call, const NamedTensors& inputs, NamedTensors& outputs) {
  allow_interrupt();
  const Buckets& buckets = *engine_->buckets();
  buckets.upload(call, inputs, Buckets::Inputs::Ready, executor_);
  executor_.enqueue();
  // New outputs are allocated while the device works.
  const NamedShapes shapes = buckets.output_shapes(call);
  for (const Port& port : engine_->graph().outputs)
    fit_output(outputs[port.name], port.type, shapes.at(port.name));
  buckets.download(outputs, executor_);
  executor_.stream().synchronize();
}

void Context::enqueue_bucket(const Buckets::Call& call, const NamedTensors& inputs, NamedTensors& outputs,
                             void* stream) {
  const Buckets& buckets = *engine_->buckets();
  const NamedShapes shapes = buckets.output_shapes(call);
  for (const Port& port : engine_->graph().outputs)
    check_output(outputs[port.name], port.name, port.type, shapes.at(port.name));
  executor_.stream().follow(stream);
  buckets.upload(call, inputs, Buckets::Inputs::Pending, executor_);
  executor_.enqueue();
  buckets.download(outputs, executor_);
  executor_.stream().precede(stream);
}

void Context::find_plan(const NamedTensors& inputs) {
  check_types(inputs);
  const auto same = [](const auto& known, const auto& given) {
    return known.first == given.first && known.second == given.second.shape();
  };
  if (shapes_ && std::ranges::equal(*shapes_, inputs, same)) return;

  NamedShapes shapes = shapes_of_inputs(inputs);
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
  uploads_.clear();
  for (const ValueId id : program.inputs)
    uploads_.push_back({executor_.address(id), inputs.at(program[id].name).bytes()});
  executor_.stream().upload_together(uploads_);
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
    fit_output(tensor, value.type, value.shape);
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
  record_range_plans();
  if (const auto call = select_bucket(inputs)) return enqueue_bucket(*call, inputs, outputs, stream);
  find_plan(inputs);
  const ir::Program& program = plan_->program;
  if (plan_->tail) outputs = as_outputs_of_program(outputs);
  for (const ValueId id : program.outputs) {
    const Value& value = program[id];
    check_output(outputs[value.name], value.name, value.type, value.shape);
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
  noting_disagreement(*engine_, inputs, [&] { executor_.enqueue(); });
  for (const ValueId id : program.outputs) {
    if (Tensor& output = outputs.at(program[id].name); !is_in_place(id, output))
      executor_.download(id, output.bytes());
  }
  executor_.stream().precede(stream);
}

void Context::run(const NamedTensors& inputs, NamedTensors& outputs) {
  record_range_plans();
  if (const auto call = select_bucket(inputs)) return run_bucket(*call, inputs, outputs);
  upload(inputs);
  noting_disagreement(*engine_, inputs, [&] {
    executor_.enqueue();
    download(outputs);
  });
}

NamedTensors Context::run(const NamedTensors& inputs, const runtime::Observer& observer) {
  NamedTensors outputs;
  if (observer) {
    upload(inputs);
    noting_disagreement(*engine_, inputs, [&] {
      executor_.run_observed(observer);
      download(outputs);
    });
  } else {
    run(inputs, outputs);
  }
  return outputs;
}

}  // namespace octavo::engine
