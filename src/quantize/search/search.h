#pragma once

#include "quantize/search/budget.h"

namespace octavo::quantization {

/// The steps that the search may use.
struct Steps {
  /// Refuses a name that is not a step's.
  static Steps without(std::span<const std::string> skipped);

  bool bias_correction = true;
  bool centring = true;
  bool smoothing = true;
  bool weight_clipping = true;
  bool compensated_rounding = true;
  bool refinement = true;
  bool float_layers = true;
};

/// A greedy search over recipes, judged at the model's outputs and priced by the compiler's estimates.
class Search {
 public:
  Search(Quantizer& quantizer, Judge& judge, Pricer& pricer, Recipe start);

  /// Keeps whichever is best, however narrowly.
  void compare_methods(std::span<const calibrate::RangeMethod> methods);
  /// Tries whole-model recipes, then other settings for the most harmful tensors, and then shares out the
  /// budget, if there is one.
  void run(const Steps& steps, const std::optional<Budget>& budget);

  const Recipe& best() const { return trials_.best().recipe; }
  const std::vector<RecipeTrial>& trials() const { return trials_.log(); }

 private:
  double attempt_for(size_t site, const SiteSetting& setting);
  void try_sites(std::span<const SiteSetting> settings);
  void try_methods();
  void try_maps(const Steps& steps);
  void try_change(bool is_allowed, void (*change)(Recipe&));
  void try_weights(const Steps& steps);
  void refine_map(size_t site, const Steps& steps);
  void refine(const Steps& steps);
  const std::vector<Harm>& current_harms();

  Quantizer& quantizer_;
  Judge& judge_;
  Pricer& pricer_;
  Trials trials_;
  HarmMeter meter_;
  std::vector<Harm> harms_;
  /// The recipe whose harms those are.
  std::optional<Recipe> surveyed_;
  size_t last_trial_ = 0;
};

/// What to use when there are too few samples to choose with: the steps that seldom do harm.
Recipe default_recipe(Recipe start, const Steps& steps);

}  // namespace octavo::quantization
