#pragma once

#include "quantize/search/allocation.h"
#include "quantize/search/trials.h"

namespace octavo::quantization {

/// The time that accuracy may cost.
struct Budget {
  static constexpr double kDefaultPercent = 10;

  /// Over a file with no maps, and no layers in float but those that the user named.
  double percent = kDefaultPercent;
  /// One that the user set holds at any cost in accuracy. The default gives way where that cost is large.
  bool is_firm = false;

  double most_ms(double base_ms) const { return base_ms * (1 + percent / 100); }
};

/// Takes from the best of some trials the maps that are not worth their time, brings it within a budget, and
/// spends what is left while its outputs are short of good.
class Spending {
 public:
  /// `base_ms` is the time that the budget is over.
  Spending(Trials& trials, Pricer& pricer, const Budget& budget, double base_ms, bool may_float);

  /// Whether there is anything to do.
  bool is_due() const;
  /// `harms` are those of the best recipe. `unmapped` is the best setting that was found with no maps.
  void run(const Placement& placement, const HarmMeter& meter, std::span<const Harm> harms,
           const SiteSetting& unmapped);

 private:
  bool fits(double ms) const { return ms <= most_ms_; }
  /// Whether a time uses no more than this share of the budget.
  bool takes_at_most(double share, double ms) const;
  /// Maps that take so little are not worth pricing one by one.
  bool is_lean(double ms) const { return takes_at_most(0.25, ms); }
  SiteSetting lean_setting(const SiteSetting& unmapped) const;
  double good_share() const;
  Trial best_that_fits(Trial allocated) const;
  bool is_better_buy(const Trial& trial) const;
  bool is_nearly_as_accurate(const Trial& trial) const;

  Trials& trials_;
  Pricer& pricer_;
  const Trial searched_;
  double base_ms_, most_ms_;
  bool is_firm_, may_float_;
};

}  // namespace octavo::quantization
