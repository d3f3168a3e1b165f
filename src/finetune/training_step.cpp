#include "finetune/training_step.h"

#include "base/error.h"
#include "base/log.h"
#include "compare/judge.h"
#include "graph/index.h"
#include "passes/pipeline.h"
#include "passes/portable/expand_composites.h"
#include "tensor/convert.h"
#include "tensor/shape.h"

namespace octavo::finetuning {
namespace {

// An FP16 model is FP32 inside, and the loss is taken before the last Cast.
std::string before_narrowing(const Graph& graph, const std::string& output) {
  const Node* cast = GraphIndex(graph).producer(output, "Cast");
  return cast ? cast->inputs[0] : output;
}

}  // namespace

Graph TrainingStep::write_graph(const Student& student, const NamedShapes& shapes, const Loss& loss,
                                const Optimizer& optimizer) {
  for (const Parameter& parameter : student.parameters()) parameters_.push_back(parameter.name);
  autodiff::Names outputs;
  for (const std::string& output : loss.outputs) outputs.push_back(before_narrowing(student.graph(), output));
  Graph graph = comparison::with_outputs(student.graph(), outputs);
  passes::simplify(graph);
  passes::specialise(graph, shapes);
  passes::expand_composites(graph);

  autodiff::Writer forward(autodiff::expand(graph, parameters_));
  forward.set_origin("loss");
  autodiff::Expr sum = 0;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string& target = targets_[loss.outputs[i]] =
        forward.input(outputs[i] + "/target", loss.target_shape(forward.shape(outputs[i])));
    sum = sum + autodiff::Expr(forward.reshape(loss.write(forward, outputs[i], target), {}));
  }
  const std::string mean = forward.compute(sum / static_cast<double>(outputs.size()));
  graph = std::move(forward).finish({mean});
  autodiff::merge_formulas(graph);

  autodiff::Writer whole(std::move(graph));
  const autodiff::Gradients gradients = autodiff::differentiate(whole, mean, parameters_);
  barriers_ = gradients.barriers;
  if (gradients.tensors.empty() && barriers_.empty())
    fail_input("it has no weights that the outputs depend on");
  if (gradients.tensors.empty())
    fail_input("{} has no gradient, so no weights can be trained; name a tensor before it with --outputs",
               barriers_[0]);
  for (const auto& [parameter, gradient] : gradients.tensors)
    trained_values_ += element_count(whole.shape(gradient));

  update_ = write_update(whole, optimizer, student.parameters(), gradients);
  outputs = {mean, update_.squared_norm};
  outputs.insert(outputs.end(), update_.results.begin(), update_.results.end());
  return std::move(whole).finish(outputs);
}

TrainingStep::TrainingStep(const Student& student, const NamedShapes& shapes, const Loss& loss,
                           const Optimizer& optimizer, engine::Device& device)
    : executor_(device.primary.backend) {
  executor_.select(compiler::make_plan(compiler::compile(write_graph(student, shapes, loss, optimizer), {}),
                                       device.primary, device.fallback, {}));
  const ir::Program& program = executor_.plan().program;
  for (const ir::ValueId id : program.inputs) inputs_[program[id].name] = id;

  for (const Parameter& parameter : student.parameters()) upload(parameter.name, parameter.initial);
  clear_moments();
  state_ = parameters_;
  state_.insert(state_.end(), update_.moments.begin(), update_.moments.end());
}

void TrainingStep::clear_moments() {
  for (const std::string& moment : update_.moments)
    upload(moment, Tensor(DType::Float32, executor_.plan().program[inputs_.at(moment)].shape));
}

void TrainingStep::upload(const std::string& input, const Tensor& tensor) {
  const ir::Value& value = executor_.plan().program[inputs_.at(input)];
  if (tensor.type() != value.type || tensor.shape() != value.shape) {
    fail_input("'{}' is {} {}, but training takes {} {}", input, name_of(tensor.type()),
               format_shape(tensor.shape()), name_of(value.type), format_shape(value.shape));
  }
  executor_.upload(inputs_.at(input), tensor.bytes());
  executor_.stream().synchronize();
}

TrainingStep::Outcome TrainingStep::run(const NamedTensors& inputs, const NamedTensors& targets,
                                        int64_t batch, Rates rates) {
  for (const auto& [name, tensor] : inputs) upload(name, tensor);
  for (const auto& [output, input] : targets_) upload(input, cast(targets.at(output), DType::Float32));
  upload(update_.rate, make_scalar(static_cast<float>(rates.weights)));
  upload(update_.scale_rate, make_scalar(static_cast<float>(rates.scales)));
  upload(update_.batch, make_scalar(static_cast<float>(batch)));
  // The first run also loads the kernels.
  if (++runs_ == 2 && verbosity() == Verbosity::Verbose) {
    run_and_log_times();
  } else {
    executor_.enqueue();
  }
  const auto result = [&](size_t i) -> double {
    return to_floats(executor_.read(executor_.plan().program.outputs[i]))[0];
  };
  return {result(0), std::sqrt(result(1))};
}

void TrainingStep::run_and_log_times() {
  std::map<std::string, std::pair<int, double>> totals;
  for (const runtime::Step& step : executor_.plan().steps) {
    auto& [count, milliseconds] = totals[step.tactic];
    ++count;
    milliseconds += executor_.stream().time([&] { executor_.enqueue(step); });
  }
  log_verbose("a step takes {} MiB, and these kernels:", executor_.plan().memory.bytes >> 20);
  for (const auto& [tactic, total] : totals)
    log_verbose("  {:4} {:14}{:9.2f} ms", total.first, tactic, total.second);
}

NamedTensors TrainingStep::read(const std::vector<std::string>& names) {
  NamedTensors tensors;
  for (const std::string& name : names) {
    Tensor& tensor = tensors[name] = Tensor(DType::Float32, executor_.plan().program[inputs_.at(name)].shape);
    executor_.download(inputs_.at(name), tensor.bytes());
  }
  executor_.stream().synchronize();
  return tensors;
}

size_t TrainingStep::state_bytes() const {
  size_t bytes = 0;
  for (const std::string& name : state_) bytes += executor_.plan().program[inputs_.at(name)].byte_size();
  return bytes;
}

void TrainingStep::set_state(const NamedTensors& state) {
  for (const std::string& name : state_) {
    if (!state.contains(name)) fail_input("it lacks '{}'", name);
    upload(name, state.at(name));
  }
}

}  // namespace octavo::finetuning
