#pragma once

#include <functional>
#include <memory>

#include "passes/sweep.h"

namespace octavo::passes {

/// A rewrite found the structure that it looks for, and leaves it alone.
struct Declined {
  /// A literal, in the user's terms.
  std::string_view reason;
  /// Those that it matched. The one that it was tried at need not be listed.
  std::vector<const Node*> nodes;

  bool operator==(const Declined&) const = default;
};

/// What comes of one attempt at a rewrite.
struct Answer {
  std::vector<Patch> patches;
  std::optional<Declined> declined;
};

/// A graph as one round saw it, and the attempts that read its types or changed it.
struct Transcript {
  struct Attempt {
    std::function<Answer()> repeat;
    Notes notes;
    Answer answer;
    /// For each patch.
    std::vector<bool> accepted;
  };

  explicit Transcript(Graph seen) : graph(std::move(seen)), sweep(graph) {}

  Graph graph;
  Sweep sweep;
  std::vector<Attempt> attempts;
};

class Journal;

/// One pass over a graph, which collects patches and then applies them. Every change that depends on the
/// graph's types goes through one, so that a Journal that is Scoped hears of it.
class Round {
 public:
  /// The graph is the round's until finish().
  explicit Round(Graph& graph);
  Round(const Round&) = delete;
  Round& operator=(const Round&) = delete;
  ~Round();

  const Graph& graph() const { return transcript_->graph; }
  Sweep& sweep() { return transcript_->sweep; }

  /// Calls `attempt`, and keeps each patch that `admit` agrees to, which must go by structure alone. A
  /// journal may call a copy of `attempt` after the round, so that must own all that it uses but the graph
  /// and the sweep.
  template <class Attempt, class Admit>
  std::optional<Declined> ask(const Attempt& attempt, const Admit& admit) {
    Answer answer = attempt();
    std::vector<bool> accepted;
    accepted.reserve(answer.patches.size());
    for (const Patch& patch : answer.patches) accepted.push_back(admit(patch));
    if (journal_ && (!accepted.empty() || !notes_.reads.empty()))
      transcript_->attempts.push_back({attempt, std::move(notes_), answer, accepted});
    if (journal_) notes_ = {};
    for (size_t i = 0; i < accepted.size(); ++i) {
      if (accepted[i]) sweep().record(patches_.emplace_back(std::move(answer.patches[i])));
    }
    return std::move(answer.declined);
  }

  bool has_patches() const { return !patches_.empty(); }
  /// Gives the graph back, patched.
  void finish() &&;

 private:
  Graph& owner_;
  Journal* journal_;
  std::unique_ptr<Transcript> transcript_;
  Notes notes_;
  std::vector<Patch> patches_;
};

}  // namespace octavo::passes
