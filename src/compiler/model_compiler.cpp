#include "compiler/model_compiler.h"

#include <utility>

#include "compiler/fuse/lowering.h"
#include "compiler/rewrite_for_shapes.h"
#include "compiler/split_tail.h"
#include "passes/journal.h"

namespace octavo::compiler {
namespace {

// Each may be tried in vain before the graph is rewritten afresh.
constexpr size_t kMostRewritings = 8;
constexpr size_t kMostBytes = size_t{256} << 20;

// A size of 1 nearly always changes what is rewritten, so it is not worth a replay to find that out.
std::vector<bool> axes_of_one(const NamedShapes& inputs) {
  std::vector<bool> ones;
  for (const auto& [name, shape] : inputs) {
    for (const int64_t size : shape) ones.push_back(size == 1);
  }
  return ones;
}

}  // namespace

struct ModelCompiler::Rewriting {
  Rewriting(const Graph& graph, const NamedShapes& inputs, const TensorNames& kept,
            const passes::PaddingBudget& budget)
      : ones(axes_of_one(inputs)),
        journal([&] { return rewrite_for_shapes(graph, inputs, kept, budget, &misses); }),
        facts(journal.graph(), journal.types(), kept),
        has_tail(compiler::has_tail(journal.graph(), journal.types())) {}

  const std::vector<bool> ones;
  /// Under the compiler's lock.
  size_t bytes = 0;
  /// Held by the thread that uses the rest.
  std::mutex mutex;
  passes::NearMisses misses;
  passes::Journal journal;
  const GraphFacts facts;
  const bool has_tail;
  /// For the graph while its constants have those traits.
  std::optional<HalfPolicy> halves;
  std::vector<bool> half_traits;
};

Compiled ModelCompiler::with_halves(Compiled compiled) const {
  if (!halves_) return compiled;
  HalfPolicy halves = *halves_;
  halves.follow_ranges(compiled.graph);
  store_as_halves(compiled.program, halves);
  return compiled;
}

Compiled ModelCompiler::fuse(Rewriting& rewriting) const {
  const Graph& graph = rewriting.journal.graph();
  if (rewriting.has_tail)
    return with_halves(split_and_fuse(graph, rewriting.journal.types(), kept_, rewriting.misses));
  Compiled compiled{lower(rewriting.facts, rewriting.misses)};
  if (!halves_) return compiled;
  std::vector<bool> traits = half_traits_of_constants(graph);
  if (!rewriting.halves || traits != rewriting.half_traits) {
    rewriting.halves = halves_;
    rewriting.halves->follow_ranges(graph);
    rewriting.half_traits = std::move(traits);
  }
  store_as_halves(compiled.program, *rewriting.halves);
  return compiled;
}

// No other thread may be using its journal.
void ModelCompiler::note_use(const std::shared_ptr<Rewriting>& rewriting) {
  const size_t own_bytes = rewriting->journal.byte_size();
  // They are freed after the lock has gone.
  std::list<std::shared_ptr<Rewriting>> dropped;
  const std::scoped_lock lock(mutex_);
  rewritings_.remove(rewriting);
  if (own_bytes > kMostBytes) return;
  rewritings_.emplace_front(rewriting)->bytes = own_bytes;
  auto end = rewritings_.begin();
  for (size_t count = 0, bytes = 0; end != rewritings_.end(); ++end) {
    bytes += (*end)->bytes;
    if (++count > kMostRewritings || bytes > kMostBytes) break;
  }
  dropped.splice(dropped.end(), rewritings_, end, rewritings_.end());
}

Compiled ModelCompiler::compile(const NamedShapes& inputs) {
  std::unique_lock lock(mutex_);
  const std::vector candidates(rewritings_.begin(), rewritings_.end());
  lock.unlock();
  const std::vector<bool> ones = axes_of_one(inputs);
  for (const std::shared_ptr<Rewriting>& candidate : candidates) {
    if (candidate->ones != ones) continue;
    const std::unique_lock turn(candidate->mutex, std::try_to_lock);
    if (!turn || !candidate->journal.replay(inputs)) continue;
    note_use(candidate);
    misses_in_a_row_ = 0;
    return fuse(*candidate);
  }

  lock.lock();
  ++rewrite_count_;
  // A journal is wasted on an engine that meets one shape alone, and on a model that is rewritten otherwise
  // at each, as one with an unrolled LSTM is.
  const size_t misses = misses_in_a_row_++;
  const bool keeps_journal =
      std::exchange(keeps_journals_, true) && (misses < kMostRewritings || misses % kMostRewritings == 0);
  lock.unlock();
  if (!keeps_journal) return with_halves(compiler::compile(graph_, inputs, kept_, budget_));
  const auto rewriting = std::make_shared<Rewriting>(graph_, inputs, kept_, budget_);
  Compiled compiled = fuse(*rewriting);
  note_use(rewriting);
  return compiled;
}

int64_t ModelCompiler::rewrite_count() const {
  const std::scoped_lock lock(mutex_);
  return rewrite_count_;
}

}  // namespace octavo::compiler
