#pragma once

#include <atomic>
#include <list>
#include <mutex>

#include "compiler/compile.h"
#include "compiler/layout/half_values.h"

namespace octavo::compiler {

/// Compiles one model for any number of input shapes, to the programs that compile() gives. It rewrites the
/// graph once for each kind of shape, and replays that for the others of the kind. Thread-safe, and no thread
/// waits for another's work.
class ModelCompiler {
 public:
  /// The graph is prepared. It and `kept` outlive this. Without `halves`, every float value is FP32.
  ModelCompiler(const Graph& graph, const TensorNames& kept, std::optional<HalfPolicy> halves = {},
                bool expects_many_shapes = false,
                const passes::PaddingBudget& budget = passes::PaddingBudget::of_host())
      : graph_(graph),
        kept_(kept),
        halves_(std::move(halves)),
        budget_(budget),
        keeps_journals_(expects_many_shapes) {}

  /// There is a shape for each input, and it fits the port. The result may lack its `graph`.
  Compiled compile(const NamedShapes& inputs);

  /// How often the graph has been rewritten in full.
  int64_t rewrite_count() const;

 private:
  struct Rewriting;

  Compiled fuse(Rewriting& rewriting) const;
  Compiled with_halves(Compiled compiled) const;
  void note_use(const std::shared_ptr<Rewriting>& rewriting);

  const Graph& graph_;
  const TensorNames& kept_;
  const std::optional<HalfPolicy> halves_;
  const passes::PaddingBudget budget_;
  mutable std::mutex mutex_;
  /// The most recently used first.
  std::list<std::shared_ptr<Rewriting>> rewritings_;
  bool keeps_journals_;
  int64_t rewrite_count_ = 0;
  std::atomic<size_t> misses_in_a_row_ = 0;
};

}  // namespace octavo::compiler
