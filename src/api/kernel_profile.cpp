#include "api/kernel_profile.h"

#include <algorithm>

#include "base/interrupt.h"
#include "base/scoped.h"
#include "graph/equal.h"
#include "inspect/layer_records.h"
#include "ops/body.h"

namespace octavo::api {
namespace {

constexpr int kRounds = 5;

double median(std::vector<double> times) {
  std::ranges::sort(times);
  return times[(times.size() - 1) / 2];
}

// A CPU's kernel is timed in its place in whole runs. Alone, it would find its weights in the cache, and its
// input in the cache of the core that reads it.
std::vector<double> times_in_place(runtime::Executor& executor) {
  const std::vector<runtime::Step>& steps = executor.plan().steps;
  runtime::Stream& stream = executor.stream();
  std::vector<std::vector<double>> times(steps.size());
  const auto run = stream.record([&] {
    for (size_t i = 0; i < steps.size(); ++i)
      times[i].push_back(stream.time([&] { executor.enqueue(steps[i]); }));
  });
  for (int round = 0; round < kRounds; ++round) allow_interrupt(), run();
  std::vector<double> medians(steps.size());
  std::ranges::transform(times, medians.begin(), median);
  return medians;
}

std::vector<double> times_alone(runtime::Executor& executor) {
  std::vector<double> medians;
  executor.run_observed([&](runtime::Executor& observed, const runtime::Step& step) {
    runtime::Stream& stream = observed.stream();
    const double rough = stream.time([&] { observed.enqueue(step); });
    // Short kernels are timed in a run, so that the cost of a launch does not count as theirs.
    const int repeats = static_cast<int>(std::clamp(0.5 / std::max(rough, 1e-4), 1.0, 20.0));
    std::function<void()> replay = [&] {
      for (int i = 0; i < repeats; ++i) observed.enqueue(step);
    };
    if (!step.is_fallback) replay = stream.record(replay);
    std::vector<double> times(kRounds);
    for (double& time : times) time = stream.time(replay) / repeats;
    medians.push_back(median(times));
  });
  return medians;
}

// The bodies that `run` runs. Each is profiled on what it is first given, and counts once for each turn.
std::vector<KernelTime> profile_bodies(engine::Context& whole, const std::function<void()>& run) {
  struct Use {
    Graph body;
    NamedTensors inputs;
    int64_t turns = 0;
  };
  std::vector<Use> uses;
  engine::PartContexts parts(whole.engine());
  {
    const Scoped tap(ops::BodyTap{[&](const Graph& body, const NamedTensors& inputs) {
      const Scoped untapped(ops::BodyTap{});
      auto use = std::ranges::find_if(uses, [&](const Use& one) { return are_equal(one.body, body); });
      if (use == uses.end()) {
        use = uses.insert(use, {body});
        // They may lie in the plan's memory, which later steps write over.
        for (const auto& [name, tensor] : inputs) use->inputs[name] = tensor.clone();
      }
      ++use->turns;
      return parts.run(body, inputs);
    }});
    run();
  }
  std::vector<KernelTime> profile;
  for (const Use& use : uses) {
    engine::Context& context = *parts.context_for(use.body, use.inputs);
    context.upload(use.inputs);
    for (KernelTime& kernel : profile_kernels(context)) {
      kernel.milliseconds *= static_cast<double>(use.turns);
      kernel.bytes *= use.turns;
      for (LayerRecord& layer : kernel.layers) layer.macs *= use.turns;
      profile.push_back(std::move(kernel));
    }
  }
  return profile;
}

// By step, the kernels of the quantized bodies that it runs.
std::map<size_t, std::vector<KernelTime>> profile_bodies_by_step(engine::Context& context) {
  runtime::Executor& executor = context.executor();
  const runtime::Plan& plan = executor.plan();
  const auto has_body = [&](const runtime::Step& step) {
    const auto* layer = plan.program.layers[step.first_layer].as<ir::NodeLayer>();
    return layer && ops::has_quantized_body(layer->node);
  };
  std::map<size_t, std::vector<KernelTime>> bodies;
  if (std::ranges::none_of(plan.steps, has_body)) return bodies;
  executor.run_observed([&](runtime::Executor& observed, const runtime::Step& step) {
    if (has_body(step))
      bodies[&step - plan.steps.data()] = profile_bodies(context, [&] { observed.enqueue(step); });
  });
  return bodies;
}

// What follows a data-dependent shape is timed by the host's clock, in whole runs.
std::vector<KernelTime> profile_tail(engine::Context& context, std::span<const LayerRecord> records) {
  std::map<std::string_view, const LayerRecord*> by_name;
  for (const LayerRecord& record : records) by_name[record.name] = &record;
  std::vector<KernelTime> profile;
  std::vector<std::vector<double>> times;
  NamedTensors outputs;
  for (int round = 0; round < kRounds; ++round) {
    size_t position = 0;
    context.executor().enqueue();
    context.download(outputs, [&](std::span<const Node> nodes, const ops::TypeMap& types,
                                  double milliseconds) {
      if (round == 0) {
        times.emplace_back();
        KernelTime& kernel = profile.emplace_back();
        // A record's count is for assumed sizes, which would give a rate for work that was not done.
        for (const Node& node : nodes)
          kernel.layers.emplace_back(*by_name.at(node.name)).macs = ops::macs_of(node, types);
        // A kernel is known by its first layer.
        std::ranges::stable_partition(kernel.layers, [](const LayerRecord& layer) { return layer.macs > 0; });
      }
      times[position++].push_back(milliseconds);
    });
  }
  for (size_t i = 0; i < profile.size(); ++i) profile[i].milliseconds = median(times[i]);
  return profile;
}

}  // namespace

std::vector<KernelTime> profile_kernels(engine::Context& context) {
  runtime::Executor& executor = context.executor();
  const runtime::Plan& plan = executor.plan();
  std::vector<LayerRecord> records = inspection::layer_records(plan);
  const inspection::UserNodes user_nodes(context.engine().graph());
  for (LayerRecord& layer : records) user_nodes.restate(layer);
  const bool is_on_cpu = context.engine().device()->backend().is_host();
  const std::vector<double> times = is_on_cpu ? times_in_place(executor) : times_alone(executor);
  std::map<size_t, std::vector<KernelTime>> bodies = profile_bodies_by_step(context);
  std::vector<KernelTime> profile;
  for (size_t i = 0; i < times.size(); ++i) {
    const runtime::Step& step = plan.steps[i];
    const auto first = records.begin() + static_cast<int64_t>(step.first_layer);
    profile.push_back({{first, first + static_cast<int64_t>(step.layer_count)},
                       times[i],
                       inspection::bytes_moved(plan, step)});
    // The node keeps the time of its own work, such as copies.
    double& own = profile.back().milliseconds;
    for (const KernelTime& kernel : bodies[i]) own = std::max(own - kernel.milliseconds, 0.0);
    std::ranges::move(bodies[i], std::back_inserter(profile));
  }
  if (plan.tail) std::ranges::move(profile_tail(context, records), std::back_inserter(profile));
  return profile;
}

}  // namespace octavo::api
