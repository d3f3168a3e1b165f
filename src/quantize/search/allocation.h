#pragma once

#include "quantize/search/harm.h"
#include "quantize/search/pricer.h"

namespace octavo::quantization {

/// Shares out time among a model's layers. Each group of products runs lean, with the maps that the search
/// found, or in float. All start at their fastest, and move up in the order of gain per estimated
/// millisecond. Gains are foreseen from the harm that each group does alone, so the result is to be judged.
class Allocation {
 public:
  struct Choices {
    /// What a site takes in place of a map that costs time. Without it, every map stays.
    std::optional<SiteSetting> lean;
    /// Layers go to float only while the loss is above this share of the searched recipe's.
    double good_share = INFINITY;
    /// A map must remove this many times as large a share of the loss as it adds to the time.
    double least_map_rate = 0;
  };

  /// `harms` are those of `searched`.
  Allocation(const Placement& placement, Pricer& pricer, const HarmMeter& meter, Recipe searched,
             std::span<const Harm> harms, const Choices& choices);

  /// Goes on from the last call, until nothing more fits in `most_ms`, or the loss is down to `enough_share`
  /// of the searched recipe's.
  Recipe spend(double most_ms, double enough_share = 0);

 private:
  enum class Level { Lean, Mapped, Float };
  struct Option {
    Level level = Level::Mapped;
    /// The time is relative to the searched recipe's.
    double loss = 0, ms = 0;
    bool is_too_slow = false;
  };
  struct Group {
    std::vector<size_t> products;
    /// Those of their sites whose maps cost time.
    std::vector<size_t> costly_sites;
    /// By rising level.
    std::vector<Option> options;
    size_t chosen = 0;
  };
  struct Move {
    Group* group = nullptr;
    size_t option = 0;
  };

  std::vector<size_t> costly_sites(std::span<const size_t> products, double searched_ms) const;
  double lean_loss(const HarmMeter& meter, const Harm& harm, std::span<const size_t> sites,
                   const Recipe& lean) const;
  Recipe recipe() const;
  double loss() const;
  std::optional<Move> best_move(double spare_ms);

  const Placement& placement_;
  Pricer& pricer_;
  Recipe searched_, lean_;
  double searched_loss_ = 0, good_share_, least_map_rate_;
  std::vector<Group> groups_;
};

}  // namespace octavo::quantization
