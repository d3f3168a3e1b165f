#include "compare/find_probes.h"

#include <algorithm>
#include <deque>

#include "base/error.h"
#include "compare/rewritten.h"
#include "compiler/fuse/fold_padding.h"
#include "compiler/fuse/pointwise_steps.h"
#include "compiler/rewrite_for_shapes.h"
#include "passes/transformer/arrange.h"
#include "tensor/shape.h"

namespace octavo::comparison {
namespace {

class ProbeFinder {
 public:
  ProbeFinder(const engine::Engine& engine, const NamedShapes& shapes, const IsShared& is_shared)
      : is_shared_(is_shared),
        original_(engine.graph()),
        rewritten_(compiler::rewrite_for_shapes(engine.graph(), shapes, engine.options().kept,
                                                compiler::padding_budget_of(engine.device()->backend()))),
        types_(ops::infer_types(rewritten_)),
        facts_(rewritten_, types_, engine.options().kept),
        maps_(with_context(engine.options().source, [&] { return rewritten_tensors(engine.graph()); })) {}

  void add_probes(const Probe& plain, std::vector<Probe>& probes) const {
    if (auto whole = traced(plain)) return probes.push_back(std::move(*whole));
    const Node* split = facts_.sole_consumer(plain.tensor);
    const auto rank = std::ssize(plain.shape);
    if (!split || split->op != "Split" || normalise_axis(split->integer("axis", 0), rank) != rank - 1) return;
    Probe part = plain;
    for (const std::string& output : split->outputs) {
      part.tensor = output;
      part.shape = facts_.shape(output);
      if (auto found = traced(part)) probes.push_back(std::move(*found));
      part.first_column += part.shape.back();
    }
  }

 private:
  // The names of the same real numbers: on either side of a Q, a DQ or a Cast. The nearest come first.
  std::deque<std::string> aliases_of(const std::string& tensor) const {
    std::deque<std::string> names{tensor};
    const auto add = [&](const std::string& name) {
      if (std::ranges::count(names, name) == 0) names.push_back(name);
    };
    for (size_t next = 0; next < names.size();) {
      const std::string& name = names[next++];
      for (const GraphIndex* index : {static_cast<const GraphIndex*>(&facts_), &original_}) {
        const Node* producer = index->producer(name);
        if (producer && (producer->op == kQuantize || producer->op == kDequantize)) add(producer->inputs[0]);
        for (const Node* reader : index->consumers(name)) {
          if (reader->op == kDequantize && reader->inputs[0] == name) add(reader->outputs[0]);
        }
      }
    }
    return names;
  }

  // Puts `probe.tensor = earlier * factor + offset` in front of the probe's own map.
  template <class Term>
  static bool step_back(Probe& probe, const std::string& earlier, int64_t axis,
                        const std::vector<Term>& factor, const std::vector<Term>& offset) {
    const bool uniform = factor.size() == 1 && offset.size() == 1;
    if (uniform) axis = probe.axis;
    if (axis < 0 || axis >= std::ssize(probe.shape) || (!probe.factor.empty() && axis != probe.axis))
      return false;
    const auto channels = static_cast<size_t>(probe.shape[axis]);
    const auto fits = [&](const auto& terms) { return terms.size() == 1 || terms.size() == channels; };
    if (!fits(factor) || !fits(offset) || std::ranges::count(factor, Term{0}) > 0) return false;
    probe.tensor = earlier;
    probe.axis = axis;
    probe.factor.resize(channels, 1);
    probe.offset.resize(channels, 0);
    for (size_t c = 0; c < channels; ++c) {
      probe.offset[c] += static_cast<float>(probe.factor[c] * offset[c % offset.size()]);
      probe.factor[c] *= static_cast<float>(factor[c % factor.size()]);
    }
    return true;
  }

  // Smoothing that no metadata records: another tool's, or a map that the compiler has moved.
  bool step_over_affine(Probe& probe, const std::string& tensor) const {
    const Node* node = facts_.producer(tensor);
    if (!node || probe.shape.empty()) return false;
    for (const std::string& input : node->inputs) {
      if (!types_.contains(input) || facts_.is_constant(input) || facts_.shape(input) != probe.shape)
        continue;
      const int64_t axis = probe.value.channel_axis;
      if (const auto affine = compiler::match_affine(facts_, *node, input, axis))
        return step_back(probe, input, axis, affine->scale, affine->offset);
    }
    return false;
  }

  // The map of a padded tensor holds for what is inside its border too.
  std::deque<std::string> with_padded_forms(const std::deque<std::string>& names) const {
    std::deque<std::string> all = names;
    for (const std::string& name : names) {
      if (name.ends_with(compiler::kUnpadded))
        std::ranges::move(aliases_of(name.substr(0, name.size() - compiler::kUnpadded.size())),
                          std::back_inserter(all));
    }
    return all;
  }

  // `build --image-input` gives the name of the float input to the pixels.
  bool is_pixels(const std::string& tensor) const {
    const auto input = std::ranges::find(rewritten_.inputs, tensor, &Port::name);
    return input != rewritten_.inputs.end() && input->type == DType::UInt8;
  }

  std::optional<Probe> traced(Probe probe) const {
    const std::deque<std::string> names = aliases_of(probe.tensor);
    for (const std::string& name : with_padded_forms(names)) {
      const std::string cut(name.ends_with(passes::kFirstToken) ? passes::kFirstToken : "");
      const auto map =
          std::ranges::find(maps_, name.substr(0, name.size() - cut.size()), &RewrittenTensor::tensor);
      if (map == maps_.end() || !is_shared_(map->source + cut) || is_pixels(map->source)) continue;
      if (step_back(probe, map->source + cut, map->axis, map->factor, map->offset)) return probe;
      return std::nullopt;
    }
    if (const auto shared = std::ranges::find_if(names, is_shared_); shared != names.end()) {
      probe.tensor = *shared;
      return probe;
    }
    for (const std::string& name : names) {
      if (step_over_affine(probe, name)) return traced(std::move(probe));
    }
    return std::nullopt;
  }

  const IsShared& is_shared_;
  GraphIndex original_;
  Graph rewritten_;
  ops::TypeMap types_;
  compiler::GraphFacts facts_;
  std::vector<RewrittenTensor> maps_;
};

}  // namespace

std::vector<Probe> plain_probes(const runtime::Plan& plan) {
  const ir::Program& program = plan.program;
  std::vector<Probe> probes;
  probes.reserve(program.inputs.size() + plan.steps.size());
  for (const ir::ValueId id : program.inputs) probes.push_back(plain_probe(program[id], id, -1));
  for (int64_t step = 0; step < std::ssize(plan.steps); ++step) {
    for (const ir::ValueId id : plan.steps[step].writes) probes.push_back(plain_probe(program[id], id, step));
  }
  return probes;
}

std::vector<Probe> find_probes(engine::Engine& engine, const NamedShapes& shapes, const IsShared& is_shared) {
  const auto plan = engine.plan(shapes);
  std::vector<Probe> candidates = plain_probes(*plan);
  // A kept tensor may be a view or a Concat, which no kernel writes under that name.
  for (int64_t step = 0; step < std::ssize(plan->steps); ++step) {
    for (const ir::ValueId id : plan->steps[step].observed) {
      if (std::ranges::count(candidates, id, &Probe::id) == 0 && !plan->program[id].constant)
        candidates.push_back(plain_probe(plan->program[id], id, step));
    }
  }
  std::ranges::stable_sort(candidates, {}, &Probe::step);

  const ProbeFinder finder(engine, shapes, is_shared);
  std::vector<Probe> probes;
  for (const Probe& candidate : candidates) {
    if (!candidate.tensor.empty()) finder.add_probes(candidate, probes);
  }
  return probes;
}

}  // namespace octavo::comparison
