#include "onnxruntime/runner.h"

#include "base/copy_bytes.h"
#include "engine/shapes.h"
#include "inspect/host_warnings.h"
#include "onnxruntime/engine_cache.h"
#include "tensor/shape.h"

namespace octavo::ort {
namespace {

bool have_shapes(const NamedTensors& tensors, const NamedShapes& shapes) {
  return std::ranges::equal(tensors, shapes, [](const auto& tensor, const auto& shape) {
    return tensor.first == shape.first && tensor.second.shape() == shape.second;
  });
}

bool are_equal(const NamedTensors& some, const NamedTensors& others) {
  return std::ranges::equal(some, others, [](const auto& one, const auto& other) {
    return one.first == other.first && one.second.shape() == other.second.shape() &&
           std::ranges::equal(one.second.bytes(), other.second.bytes());
  });
}

Graph with_constants(Graph graph, const NamedTensors& values) {
  std::erase_if(graph.inputs, [&](const Port& input) { return values.contains(input.name); });
  graph.constants.insert(values.begin(), values.end());
  return graph;
}

}  // namespace

Runner::Runner(Part part, const engine::Device& device, Options options, Log log)
    : graph_(std::move(part.graph)),
      shape_inputs_(std::move(part.shape_inputs)),
      options_(std::move(options)),
      log_(log),
      device_(std::make_shared<engine::Device>(device.primary.backend)) {
  const Scoped<ThreadLimit> threads(options_.threads);
  device_->float_type = device.float_type;
  if (const auto range = known_range()) engine_for({}, *range);
}

std::optional<ShapeRange> Runner::known_range() const {
  if (!shape_inputs_.empty()) return std::nullopt;
  ShapeRange range;
  for (const Port& input : graph_.inputs) {
    const bool is_given = options_.range.opt.contains(input.name);
    if (!is_given && !(input.shape && is_static(*input.shape))) return std::nullopt;
    for (const auto end : {&ShapeRange::min, &ShapeRange::opt, &ShapeRange::max})
      (range.*end)[input.name] = is_given ? (options_.range.*end).at(input.name) : *input.shape;
  }
  return range;
}

std::shared_ptr<engine::Engine> Runner::engine_for(const NamedTensors& values, const ShapeRange& range) {
  constexpr size_t kMostEngines = 16;
  const std::scoped_lock lock(engines_mutex_);
  const auto found =
      std::ranges::find_if(engines_, [&](const auto& entry) { return are_equal(entry.first, values); });
  if (found != engines_.end()) {
    engines_.splice(engines_.begin(), engines_, found);
    return found->second;
  }

  const bool is_first = engines_.empty();
  Graph graph = with_constants(graph_, values);
  // It has no range, since a session takes every shape that the model does.
  engine::EngineOptions options;
  if (!is_first) {
    options.choices = engines_.front().second->options().choices;
  } else if (options_.tune) {
    options.choices = tuned_tactics(graph, range, device_, options_.cache_folder, log_);
  }
  const auto made = std::make_shared<engine::Engine>(std::move(graph), device_, std::move(options));
  if (is_first) {
    for (const std::string& warning : inspection::host_warnings(*made, {range.opt})) log_.warning(warning);
  }
  engines_.emplace_front(values, made);
  if (engines_.size() > kMostEngines) engines_.pop_back();
  return made;
}

NamedTensors Runner::take_values(NamedTensors& inputs) const {
  // Enough for any list of sizes, pads or scales. What is larger, such as a mask, decides no shape.
  constexpr int64_t kLargestValue = 64;
  NamedTensors values;
  for (const std::string& name : shape_inputs_) {
    if (inputs.at(name).size() <= kLargestValue) values[name] = inputs.extract(name).mapped().clone();
  }
  return values;
}

std::unique_ptr<Runner::Worker> Runner::take_worker() {
  const std::scoped_lock lock(pooling_);
  if (idle_.empty()) return std::make_unique<Worker>();
  std::unique_ptr<Worker> worker = std::move(idle_.back());
  idle_.pop_back();
  return worker;
}

void Runner::find_plan(Worker& worker, const NamedTensors& inputs, const NamedTensors& values) {
  if (worker.plan && have_shapes(inputs, worker.shapes) && are_equal(values, worker.values)) return;
  worker.values = values;
  worker.shapes.clear();
  for (const auto& [name, tensor] : inputs) worker.shapes[name] = tensor.shape();

  const auto engine = engine_for(values, {worker.shapes, worker.shapes, worker.shapes});
  worker.plan = engine->plan(worker.shapes);
  if (!worker.context) worker.context.emplace(engine);
  worker.context->select(worker.plan);
}

void Runner::run(NamedTensors inputs, const Allocate& allocate) {
  const Scoped<ThreadLimit> threads(options_.threads);
  const NamedTensors values = take_values(inputs);
  // If the call fails, its worker goes with it.
  std::unique_ptr<Worker> worker = take_worker();
  find_plan(*worker, inputs, values);

  const ir::Program& program = worker->plan->program;
  runtime::Executor& executor = worker->context->executor();
  for (const ir::ValueId id : program.inputs) executor.upload(id, inputs.at(program[id].name).bytes());
  executor.enqueue();

  NamedTensors results;
  if (worker->plan->tail) {
    // Only once the tail has run are the shapes known.
    worker->context->download(results);
    for (size_t i = 0; i < outputs().size(); ++i) {
      const Tensor& result = results.at(outputs()[i].name);
      copy_bytes(result.bytes(), allocate(i, result.shape()).bytes().data());
    }
  } else {
    for (const ir::ValueId id : program.outputs) {
      const auto port = std::ranges::find(outputs(), program[id].name, &Port::name);
      results[program[id].name] = allocate(port - outputs().begin(), program[id].shape);
    }
    worker->context->download(results);
  }
  const std::scoped_lock lock(pooling_);
  idle_.push_back(std::move(worker));
}

}  // namespace octavo::ort
