// One layer in INT8 at a time, not one in float at a time: that would hide each of two layers that both ruin
// the result, and would bury small harms under the noise of all the others. Noise from different layers adds
// up, so a stretch of layers that is harmless holds no harmful one, and only the worst stretches are divided.

#include "compare/blame.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "base/progress.h"
#include "compare/grafts.h"
#include "compare/judge.h"
#include "graph/names.h"

namespace octavo::comparison {
namespace {

constexpr size_t kFirstParts = 16, kLaterParts = 4;

struct Stretch {
  size_t first = 0, last = 0;
  double loss = 0;
};

class BlameSearch {
 public:
  BlameSearch(const Grafts& grafts, Judge& judge, int64_t runs)
      : grafts_(grafts), judge_(judge), runs_left_(runs), progress_("Finding the harmful layers", runs) {}

  std::vector<Blame> run() && {
    const bool affords_all = grafts_.size() <= static_cast<size_t>(runs_left_);
    divide({0, grafts_.size()}, affords_all ? grafts_.size() : kFirstParts);
    while (runs_left_ > 0 && !waiting_.empty()) {
      const auto worst = std::ranges::max_element(waiting_, {}, &Stretch::loss);
      if (found_.size() >= kMostNamed && worst->loss <= found_[kMostNamed - 1].loss) break;
      const Stretch stretch = *worst;
      waiting_.erase(worst);
      divide(stretch, kLaterParts);
    }
    found_.resize(std::min(found_.size(), kMostNamed));
    return std::move(found_);
  }

 private:
  // It follows the worst part down to a single layer, so that there are names whenever the runs are spent.
  void divide(const Stretch& whole, size_t parts) {
    const size_t count = whole.last - whole.first;
    parts = std::min(parts, count);
    std::vector<Stretch> pieces;
    pieces.reserve(parts);
    for (size_t part = 0; part < parts; ++part)
      pieces.push_back(measure(whole.first + part * count / parts, whole.first + (part + 1) * count / parts));
    std::ranges::stable_sort(pieces, std::greater<>(), &Stretch::loss);
    for (const Stretch& piece : pieces) {
      if (!(piece.loss > 0)) break;
      if (piece.last - piece.first == 1) {
        found_.insert(std::ranges::upper_bound(found_, piece.loss, std::greater<>(), &Blame::loss),
                      {grafts_.name(piece.first), piece.loss});
      } else if (&piece == pieces.data()) {
        divide(piece, kLaterParts);
      } else {
        waiting_.push_back(piece);
      }
    }
  }

  Stretch measure(size_t first, size_t last) {
    const double loss = judge_.score_variant(grafts_.with_only(first, last), judge_.size()).loss();
    log_verbose("{:6.1f} dB with only {}{} in INT8", tasks::decibels(1, loss), grafts_.name(first),
                last - first > 1 ? " to " + grafts_.name(last - 1) : "");
    --runs_left_;
    progress_.advance();
    return {first, last, loss};
  }

  const Grafts& grafts_;
  Judge& judge_;
  int64_t runs_left_;
  Progress progress_;
  std::vector<Stretch> waiting_;
  /// The worst first.
  std::vector<Blame> found_;
};

}  // namespace

std::vector<Blame> blame_layers(const Graph& float_model, const Graph& quantized, int64_t macs,
                                const std::shared_ptr<const data::Dataset>& samples,
                                const std::shared_ptr<engine::Device>& device,
                                const std::vector<Port>& decisions) try {
  // Counted in work, not in seconds, so that the same inputs give the same answer.
  constexpr double kMacBudget = 2e11;
  const Grafts grafts(float_model, quantized);
  if (grafts.size() == 0) return {};
  const double affordable = kMacBudget / static_cast<double>(macs + 1);
  const auto runs = static_cast<int64_t>(std::clamp(affordable, 40.0, 64.0));
  const int64_t count = std::min(
      static_cast<int64_t>(std::clamp(affordable / static_cast<double>(runs), 1.0, 16.0)), samples->size());
  std::vector<std::string> judged = port_names(float_model.outputs);
  for (const Port& decision : decisions) std::erase(judged, decision.name);
  // In one batch, so that there is one plan to make for each run. Only a small model has many samples.
  Judge judge(data::spread_subset(samples, count), float_model, judged, device,
              grafts.has_bodies() ? 1 : count, decisions);
  return BlameSearch(grafts, judge, runs).run();
} catch (const Error& error) {
  if (error.kind() != Error::Kind::BadInput) throw;
  log_warning("the harmful layers cannot be found, since the INT8 layers do not fit into the float model: {}",
              error.what());
  return {};
}

std::vector<std::string> names_of(std::span<const Blame> blamed) {
  std::vector<std::string> names(blamed.size());
  std::ranges::transform(blamed, names.begin(), &Blame::name);
  return names;
}

}  // namespace octavo::comparison
