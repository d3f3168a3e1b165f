#include "passes/rewrite.h"

#include <algorithm>
#include <climits>
#include <unordered_set>

#include "base/error.h"
#include "base/log.h"
#include "graph/order.h"

namespace octavo::passes {
namespace {

// Collects the patches of one sweep that are safe, alone and together.
class PatchSet {
 public:
  explicit PatchSet(const GraphIndex& index) : index_(index), removed_(index.graph().nodes.size()) {}

  bool removes(const Node& node) const { return removed_[index_.position(node)]; }

  bool admit(const Patch& patch) {
    if (std::ranges::any_of(patch.removed, [&](const Node* node) { return removes(*node); })) return false;
    const std::unordered_set<const Node*> own(patch.removed.begin(), patch.removed.end());
    const std::vector<std::string> lost = tensors_lost_by(patch), read = tensors_read_by(patch);
    const auto still_needed = [&](const std::string& tensor) {
      return index_.is_output(tensor) || read_.contains(tensor) ||
             std::ranges::any_of(index_.consumers(tensor),
                                 [&](const Node* reader) { return !own.contains(reader); });
    };
    if (std::ranges::any_of(lost, still_needed)) return false;
    if (std::ranges::any_of(read, [&](const std::string& tensor) { return lost_.contains(tensor); }))
      return false;
    for (const Node* node : patch.removed) removed_[index_.position(*node)] = true;
    for (const std::string& tensor : lost) lost_.insert(tensor);
    for (const std::string& tensor : read) read_.insert(tensor);
    return true;
  }

 private:
  static std::vector<std::string> tensors_lost_by(const Patch& patch) {
    std::unordered_set<std::string_view> remade;
    for (const Node& node : patch.added) remade.insert(node.outputs.begin(), node.outputs.end());
    std::vector<std::string> lost;
    for (const Node* node : patch.removed) {
      for (const std::string& output : node->outputs) {
        if (!output.empty() && !remade.contains(output) && !patch.constants.contains(output) &&
            !patch.redirects.contains(output))
          lost.push_back(output);
      }
    }
    return lost;
  }

  static std::vector<std::string> tensors_read_by(const Patch& patch) {
    std::vector<std::string> read;
    for (const Node& node : patch.added)
      node.for_each_read([&](const std::string& tensor) { read.push_back(tensor); });
    for (const auto& [from, to] : patch.redirects) read.push_back(to);
    return read;
  }

  const GraphIndex& index_;
  std::vector<bool> removed_;
  NameSet lost_, read_;
};

Answer answer_of(Outcome outcome) {
  Answer answer;
  if (Patch* patch = std::get_if<Patch>(&outcome)) answer.patches.push_back(std::move(*patch));
  if (Declined* declined = std::get_if<Declined>(&outcome)) answer.declined = std::move(*declined);
  return answer;
}

struct Refusal {
  const Rewrite* rewrite;
  const Node* node;
  Declined declined;
};

NearMiss near_miss_of(const Refusal& refusal) {
  NearMiss miss{refusal.rewrite->name, refusal.declined.reason, {refusal.node->name}};
  for (const Node* node : refusal.declined.nodes) {
    if (node != refusal.node) miss.nodes.push_back(node->name);
  }
  return miss;
}

// Returns the near misses if nothing applied.
std::optional<NearMisses> sweep_once(Graph& graph, std::span<const Rewrite> rewrites,
                                     std::vector<int64_t>& counts) {
  Round round(graph);
  Sweep& sweep = round.sweep();
  PatchSet admitted(sweep.index);
  std::vector<Refusal> refusals;
  for (const Node& node : round.graph().nodes) {
    for (size_t i = 0; i < rewrites.size() && !admitted.removes(node); ++i) {
      const auto attempt = [rewrite = rewrites[i].attempt, &node, &sweep] {
        return answer_of(rewrite(node, sweep));
      };
      const auto admit = [&](const Patch& patch) {
        const bool is_safe = admitted.admit(patch);
        counts[i] += is_safe;
        // In the last sweep, the only one that is reported, no other patch can be in the way.
        if (!is_safe)
          refusals.push_back(
              {&rewrites[i], &node, {"a tensor that it would remove is read elsewhere too", patch.removed}});
        return is_safe;
      };
      if (auto declined = round.ask(attempt, admit))
        refusals.push_back({&rewrites[i], &node, std::move(*declined)});
    }
  }
  std::optional<NearMisses> misses;
  if (!round.has_patches())
    std::ranges::transform(refusals, std::back_inserter(misses.emplace()), near_miss_of);
  std::move(round).finish();
  return misses;
}

}  // namespace

NearMisses apply_rewrites(Graph& graph, std::span<const Rewrite> rewrites) {
  remove_unused(graph);
  return apply_sweeps(graph, rewrites, INT_MAX);
}

NearMisses apply_sweeps(Graph& graph, std::span<const Rewrite> rewrites, int most_sweeps) {
  std::vector<int64_t> counts(rewrites.size());
  NearMisses misses;
  // A rewrite may need a sweep for each node that it moves past. Far more means that two undo each other.
  const int64_t endless = 1000 + 4 * std::ssize(graph.nodes);
  for (int sweeps = 0; sweeps < most_sweeps; ++sweeps) {
    if (sweeps == endless)
      fail_internal("the rewrite \"{}\" never settles",
                    rewrites[std::ranges::max_element(counts) - counts.begin()].name);
    if (auto last = sweep_once(graph, rewrites, counts)) {
      misses = std::move(*last);
      break;
    }
  }
  for (size_t i = 0; i < rewrites.size(); ++i) {
    if (counts[i] > 0) log_verbose("{}: {} applied", rewrites[i].name, counts[i]);
  }
  return misses;
}

}  // namespace octavo::passes
