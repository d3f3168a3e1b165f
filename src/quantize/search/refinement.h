#pragma once

#include "quantize/search/steps.h"
#include "quantize/search/trials.h"

namespace octavo::quantization {

/// Tries other settings for the tensors that the most harmful layers round. Each is measured with only the
/// layers that follow its setting in INT8, since in the whole model a small gain is lost in the noise of the
/// others. The whole model then has to confirm the changes.
class Refinement {
 public:
  Refinement(const Placement& placement, Trials& trials, const HarmMeter& meter, const Steps& steps);

  /// `harms` are those of the best recipe, the worst first.
  void run(std::span<const Harm> harms);
  /// Tries the changes that were not confirmed once more, for when the largest errors have gone.
  void retry();

 private:
  /// The site in hand, the INT8 products that follow its setting, and their score alone.
  struct Subject {
    size_t site = 0;
    std::vector<size_t> products;
    comparison::Score score;
  };

  void refine(size_t site);
  void try_smoothing(Subject& subject);
  /// Returns the setting's loss, whether or not it is taken.
  double try_setting(Subject& subject, const SiteSetting& setting);
  void confirm_maps_alone();
  void confirm();

  const Placement& placement_;
  Trials& trials_;
  const HarmMeter& meter_;
  const Steps& steps_;
  /// The best recipe, with the changes that are yet to be confirmed.
  Trial pending_;
  std::vector<size_t> changed_;
  /// By site, the setting that was to be replaced and its replacement.
  std::map<size_t, std::pair<SiteSetting, SiteSetting>> unconfirmed_;
  /// The sum of all harms, and what the pending changes take from it.
  double loss_ = 0, gain_ = 0;
  int64_t runs_left_;
};

}  // namespace octavo::quantization
