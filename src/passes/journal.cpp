#include "passes/journal.h"

#include <algorithm>

#include "base/error.h"
#include "base/scoped.h"
#include "graph/equal.h"
#include "graph/qdq.h"
#include "passes/pipeline.h"

namespace octavo::passes {
namespace {

// With its names, its types and what was asked at it, as measured on BERT and YOLOv8.
constexpr size_t kBytesOfANode = 2048;
constexpr size_t kMostNodes = 100'000;

bool have_equal_elements(const ops::TensorType& a, const ops::TensorType& b) {
  return are_equal(a.value, b.value) && are_equal(a.partial_value, b.partial_value);
}

bool differ_only_in_constants(const Patch& a, const Patch& b) {
  return a.removed == b.removed && a.redirects == b.redirects &&
         std::ranges::equal(a.added, b.added, [](const Node& x, const Node& y) { return are_equal(x, y); }) &&
         std::ranges::equal(a.constants, b.constants,
                            [](const auto& x, const auto& y) { return x.first == y.first; });
}

}  // namespace

// Refuses a change in what rewrites may read without a note.
bool Journal::Fact::update(ops::TensorType next) {
  if (next.type != type.type || next.rank() != type.rank() || is_too_large(next)) return false;
  Aspects changed = varying & kElements || !have_equal_elements(next, type) ? kElements : 0;
  for (int64_t axis = 0; axis < type.rank(); ++axis) {
    if (next.shape[axis] == type.shape[axis]) continue;
    if (next.shape[axis] <= 0 || type.shape[axis] <= 0) return false;
    changed |= size_aspect(axis);
  }
  if ((changed & fixed) != 0) return false;
  varying |= changed;
  // Equal elements stay where they are, so that plans share them.
  if (changed != 0) type = std::move(next);
  return true;
}

bool Journal::Links::is_stale() const {
  return std::ranges::any_of(reads,
                             [](const auto& read) { return (read.first->varying & read.second) != 0; });
}

Journal::Journal(const std::function<Graph()>& rewrite) {
  const Scoped<Journal*> writing(this);
  auto last = std::make_unique<Transcript>(rewrite());
  last->sweep.types();
  add(std::move(last));
  constants_ = {};
  results_ = {};
}

void Journal::add_sources(const Graph& graph) {
  if (!facts_.empty() || !results_.empty()) return;
  for (const Port& input : graph.inputs) inputs_[input.name] = add_fact({input.type, input.shape.value()});
  for (const auto& [name, tensor] : graph.constants) constants_[name] = add_fact(ops::type_of(tensor));
  for (const Node& node : graph.nodes) {
    for (const std::string& output : node.outputs) results_[output];
  }
}

// A patch keeps the meaning of each tensor that outlives it, so a node is inferred again only if a patch made
// it, or if more is known of its results than before.
void Journal::add_results(const Node& node, const ops::TypeMap& types, NameMap<Fact*>& seen, Page& page) {
  const auto is_unchanged = [&](const std::string& output) {
    is_complete_ = is_complete_ && (output.empty() || results_.contains(output));
    const Fact* known = output.empty() ? nullptr : results_[output];
    const auto now = types.find(output);
    return output.empty() ||
           (known && now != types.end() && now->second.type == known->type.type &&
            now->second.shape == known->type.shape && have_equal_elements(now->second, known->type));
  };
  Inference inference{&node};
  bool is_typed = true;
  for (const auto* names : {&node.inputs, &node.captures}) {
    for (const std::string& name : *names) {
      const auto found = seen.find(name);
      inference.inputs.push_back(found == seen.end() ? nullptr : found->second);
      is_typed = is_typed && (name.empty() || found != seen.end());
    }
  }
  if (node.op == kQuantize || node.op == kDequantize) {
    for (size_t i = node.op == kQuantize ? 1 : 0; i < node.inputs.size(); ++i) {
      if (page.transcript->graph.constant(node.inputs[i])) inference.inputs[i]->fixed = kElements;
    }
  }
  const bool is_new = !std::ranges::all_of(node.outputs, is_unchanged);
  const auto has_type = [&](const std::string& output) { return types.contains(output); };
  const bool has_results = std::ranges::any_of(node.outputs, has_type);
  for (const std::string& output : node.outputs) {
    if (is_new) results_[output] = has_type(output) ? add_fact(types.at(output)) : nullptr;
    if (has_type(output)) seen[output] = results_.at(output);
    if (has_results) inference.outputs.push_back(has_type(output) ? results_.at(output) : nullptr);
  }
  if (is_new && is_typed) page.inferences.push_back(std::move(inference));
}

std::vector<Journal::Fact*> Journal::add_patches(const Transcript::Attempt& attempt, NameMap<Fact*>& seen) {
  std::vector<Fact*> made;
  for (size_t i = 0; i < attempt.accepted.size(); ++i) {
    if (!attempt.accepted[i]) continue;
    const Patch& patch = attempt.answer.patches[i];
    for (const auto& [name, tensor] : patch.constants)
      made.push_back(seen[name] = constants_[name] = add_fact(ops::type_of(tensor)));
    for (const Node& node : patch.added) {
      for (const std::string& output : node.outputs) results_[output] = nullptr;
    }
    // An Identity may come to stand for a redirected tensor.
    for (const auto& [from, to] : patch.redirects) results_[from] = nullptr;
  }
  made_constants_.insert(made_constants_.end(), made.begin(), made.end());
  return made;
}

void Journal::add_untyped(const Transcript& transcript) {
  add_sources(transcript.graph);
  NameMap<Fact*> unused;
  for (const Transcript::Attempt& attempt : transcript.attempts) add_patches(attempt, unused);
}

void Journal::add(std::unique_ptr<Transcript> transcript) {
  node_count_ += transcript->graph.nodes.size();
  if (node_count_ > kMostNodes) {
    is_complete_ = false;
    pages_.clear();
  }
  Page& page = pages_.emplace_back(std::move(transcript));
  Graph& graph = page.transcript->graph;
  ops::TypeMap& types = page.transcript->sweep.types_.value();
  add_sources(graph);
  NameMap<Fact*> seen = inputs_;
  for (auto& [name, tensor] : graph.constants) {
    Fact*& fact = constants_[name];
    if (!fact || !are_equal(fact->type.value, tensor)) {
      is_complete_ = false;
      fact = add_fact(ops::type_of(tensor));
    }
    seen[name] = fact;
  }
  for (const Node& node : graph.nodes) add_results(node, types, seen, page);
  for (const auto& [name, fact] : seen) {
    const auto constant = graph.constants.find(name);
    page.places.push_back(
        {fact, &types.at(name), constant == graph.constants.end() ? nullptr : &constant->second});
  }

  static const Fact unknown{.varying = kSizes | kElements};
  for (Transcript::Attempt& attempt : page.transcript->attempts) {
    Links& links = page.links.emplace_back();
    for (const auto& [name, aspects] : std::exchange(attempt.notes.reads, {})) {
      const auto found = seen.find(name);
      links.reads.emplace_back(found == seen.end() ? &unknown : found->second, aspects);
    }
    for (const std::string& name : attempt.notes.decisive) {
      if (const auto found = seen.find(name); found != seen.end()) found->second->fixed |= kElements;
    }
    links.constants = add_patches(attempt, seen);
  }
  page.transcript->sweep.restart();
}

size_t Journal::byte_size() const {
  if (!is_complete_) return SIZE_MAX;
  size_t bytes = node_count_ * kBytesOfANode;
  for (const Fact* fact : made_constants_)
    bytes += (fact->varying & kElements) != 0 ? fact->type.value.byte_size() : 0;
  return bytes;
}

bool Journal::replay(const Inference& inference) {
  if (std::ranges::none_of(inference.inputs, [](const Fact* input) { return input && input->varying != 0; }))
    return true;
  std::vector<const ops::TensorType*> inputs;
  inputs.reserve(inference.inputs.size());
  for (const Fact* input : inference.inputs) inputs.push_back(input ? &input->type : nullptr);
  std::vector<ops::TensorType> results = ops::infer_results(*inference.node, inputs);
  if (results.size() != inference.outputs.size()) return false;
  for (size_t i = 0; i < results.size(); ++i) {
    if (inference.outputs[i] && !inference.outputs[i]->update(std::move(results[i]))) return false;
  }
  return true;
}

bool Journal::replay(Transcript::Attempt& attempt, const Links& links, Sweep& sweep) {
  if (!links.is_stale()) return true;
  sweep.script_ = attempt.notes.names;
  const Answer answer = attempt.repeat();
  if (!sweep.script_->empty() || answer.declined != attempt.answer.declined ||
      !std::ranges::equal(answer.patches, attempt.answer.patches, differ_only_in_constants))
    return false;
  auto fact = links.constants.begin();
  for (size_t i = 0; i < answer.patches.size(); ++i) {
    if (!attempt.accepted[i]) continue;
    for (auto& [name, tensor] : attempt.answer.patches[i].constants) {
      if (!(*fact)->update(ops::type_of(answer.patches[i].constants.at(name)))) return false;
      tensor = (*fact++)->type.value;
    }
  }
  return true;
}

bool Journal::replay(Page& page, bool is_last) {
  if (!std::ranges::all_of(page.inferences, [](const Inference& inference) { return replay(inference); }))
    return false;
  if (!is_last && std::ranges::none_of(page.links, &Links::is_stale)) return true;
  for (const auto [fact, type, constant] : page.places) {
    if (fact->varying == 0) continue;
    type->shape = fact->type.shape;
    if ((fact->varying & kElements) == 0) continue;
    *type = fact->type;
    if (constant) *constant = fact->type.value;
  }
  Sweep& sweep = page.transcript->sweep;
  sweep.restart();
  for (size_t i = 0; i < page.links.size(); ++i) {
    Transcript::Attempt& attempt = page.transcript->attempts[i];
    if (!replay(attempt, page.links[i], sweep)) return false;
    for (size_t k = 0; k < attempt.accepted.size(); ++k) {
      if (attempt.accepted[k]) sweep.record(attempt.answer.patches[k]);
    }
  }
  return true;
}

bool Journal::replay(const NamedShapes& inputs) try {
  if (!is_complete_ || inputs.size() != inputs_.size()) return false;
  for (const auto& [name, fact] : inputs_) {
    const auto given = inputs.find(name);
    if (given == inputs.end() || !fact->update({fact->type.type, given->second})) return false;
  }
  if (!std::ranges::all_of(pages_, [&](Page& page) { return replay(page, &page == &pages_.back()); }))
    return false;
  Graph& result = pages_.back().transcript->graph;
  for (auto* ports : {&result.inputs, &result.outputs}) {
    for (Port& port : *ports) {
      if (const auto found = types().find(port.name); found != types().end())
        port.shape = found->second.shape;
    }
  }
  return true;
} catch (const Error& error) {
  // Rewriting afresh meets it too, and says where.
  if (error.kind() != Error::Kind::BadInput) throw;
  return false;
}

}  // namespace octavo::passes
