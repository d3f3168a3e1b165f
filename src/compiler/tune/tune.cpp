#include "compiler/tune/tune.h"

#include <algorithm>
#include <functional>
#include <ranges>

#include "base/log.h"
#include "base/progress.h"
#include "compiler/tune/fastest_cover.h"
#include "compiler/tune/trial_bench.h"

namespace octavo::compiler {
namespace {

using namespace ir;
using namespace runtime;

// By position.
using Offers = std::vector<std::vector<Tactic>>;

Offers offers_for(const Program& program, const Backend& backend) {
  Offers offered;
  for (size_t position = 0; position < program.layers.size(); ++position)
    offered.push_back(backend.tactics(program, position));
  return offered;
}

// One tactic for the layer alone always stays, since fused ones are checked against it.
void keep_only(std::set<std::string> names, std::vector<Tactic>& tactics) {
  const auto is_alone = [](const Tactic& tactic) {
    return tactic.layer_count == 1 && tactic.is_worth_timing;
  };
  const auto is_named = [&](const Tactic& tactic) { return names.contains(tactic.name); };
  auto alone = tactics | std::views::filter(is_alone);
  if (!alone.empty() && std::ranges::none_of(alone, is_named)) names.insert(alone.front().name);
  std::erase_if(tactics, std::not_fn(is_named));
}

class Tuner {
 public:
  Tuner(const Program& program, Offers offered, LoadedBackend& primary, Timings& timings)
      : program_(program),
        timings_(timings),
        bench_(program, primary),
        offered_(std::move(offered)),
        rates_(primary.backend->rates()) {
    // All the code is compiled side by side, and before any clock starts.
    std::vector<std::shared_future<std::string>> compiling;
    for (size_t position = 0; position < program.layers.size(); ++position) {
      std::erase_if(offered_[position], [&](const Tactic& tactic) {
        return !tactic.is_worth_timing || (tactic.compile && !timings_.contains(key(position, tactic)) &&
                                           !compiling.emplace_back(tactic.compile()).valid());
      });
    }
    Progress progress("Compiling kernels", std::ssize(compiling));
    for (const auto& code : compiling) {
      if (code.valid()) code.wait();
      progress.advance();
    }
  }

  void choose(TacticChoices& choices) {
    const size_t count = program_.layers.size();
    Progress progress("Measuring tactics", static_cast<int64_t>(count));
    size_t fused_until = 0;
    std::vector<bool> measured(count);
    for (size_t position = 0; position < count; ++position, progress.advance()) {
      fused_until = std::max(fused_until, longest(position) > 1 ? position + longest(position) : 0);
      // Noise is no valid input for an arbitrary node, and where there is no choice the time does not matter.
      measured[position] = !program_.layers[position].as<NodeLayer>() &&
                           (offered_[position].size() > 1 || position < fused_until);
      if (measured[position]) measure(position);
    }

    for (size_t position = 0; position < count; ++position) {
      if (!measured[position]) offered_[position].clear();
    }
    const auto time_of = [&](size_t position, const Tactic& tactic) {
      return timings_.at(key(position, tactic));
    };
    choose_fastest(program_, offered_, time_of, rates_, choices);
  }

 private:
  size_t longest(size_t position) const {
    size_t count = 1;
    for (const Tactic& tactic : offered_[position]) count = std::max(count, tactic.layer_count);
    return count;
  }

  std::string key(size_t position, const Tactic& tactic) const {
    std::string text = fmt::format("{}, {} stored", tactic.name,
                                   outline_step(program_, position, tactic.layer_count).writes.size());
    for (size_t i = 0; i < tactic.layer_count; ++i)
      text += " | " + signature(program_, program_.layers[position + i]);
    return text;
  }

  bool is_right(size_t position, const Tactic& tactic) {
    std::vector<Tactic> trusted;
    for (size_t i = position; i < position + tactic.layer_count; ++i) {
      const auto alone = std::ranges::find(offered_[i], size_t{1}, &Tactic::layer_count);
      if (alone == offered_[i].end()) return false;
      if (&*alone == &tactic) return true;
      trusted.push_back(*alone);
    }
    if (bench_.agrees(tactic, trusted)) return true;
    log_warning(
        "layer '{}': tactic {} disagrees with {} and is passed over. This is a fault in Octavo; please "
        "report it.",
        program_.layers[position].name, tactic.name, trusted[0].name);
    return false;
  }

  void measure(size_t position) {
    std::vector<const Tactic*> untimed;
    for (const Tactic& tactic : offered_[position]) {
      if (!timings_.contains(key(position, tactic))) untimed.push_back(&tactic);
    }
    if (untimed.empty()) return;
    bench_.focus(position, longest(position));
    std::vector<double> best_by_count(longest(position) + 1, INFINITY);
    for (const Tactic* tactic : untimed) {
      double& best = best_by_count[tactic->layer_count];
      double time = bench_.time(*tactic, best);
      if (time < best && !is_right(position, *tactic)) time = INFINITY;
      best = std::min(best, time);
      timings_[key(position, *tactic)] = time;
      log_verbose("{:9.4f} ms  {}  {}", time, program_.layers[position].name, tactic->name);
    }
  }

  const Program& program_;
  Timings& timings_;
  TrialBench bench_;
  Offers offered_;
  Rates rates_;
};

}  // namespace

void tune(const Program& program, LoadedBackend& primary, Timings& timings, TacticChoices& choices) {
  Tuner(program, offers_for(program, *primary.backend), primary, timings).choose(choices);
}

// A model that repeats a few layers suffers from each poor choice many times over, and is quick to measure.
void tune_among_winners(std::span<const Program* const> programs, LoadedBackend& primary, Timings& timings,
                        TacticChoices& choices) {
  constexpr size_t kMostSignatures = 3000;
  std::set<std::string> signatures;
  for (const Program* program : programs) {
    for (const Layer& layer : program->layers) signatures.insert(signature(*program, layer));
  }
  if (signatures.size() > kMostSignatures) return;
  const TacticChoices earlier = choices;
  Progress progress("Measuring buckets", std::ssize(programs));
  for (const Program* program : programs) {
    Offers offered = offers_for(*program, *primary.backend);
    for (size_t position = 0; position < offered.size(); ++position)
      keep_only(earlier.nearby_winners(*program, position), offered[position]);
    Tuner(*program, std::move(offered), primary, timings).choose(choices);
    progress.advance();
  }
}

}  // namespace octavo::compiler
