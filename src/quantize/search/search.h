#pragma once

#include "base/progress.h"
#include "quantize/search/budget.h"
#include "quantize/search/steps.h"

namespace octavo::quantization {

/// A greedy search over recipes, judged at the model's outputs and priced by the compiler's estimates.
class Search {
 public:
  Search(Quantizer& quantizer, Judge& judge, Pricer& pricer, Recipe start);

  /// Keeps whichever is best, however narrowly.
  void compare_methods(std::span<const calibrate::RangeMethod> methods);
  /// Tries whole-model recipes, then other settings for the most harmful tensors, and then shares out the
  /// budget, if there is one.
  void run(const Steps& steps, const std::optional<Budget>& budget);

  /// The best recipe's INT8 layers that were measured alone, the worst first. None if its outputs are good.
  std::vector<std::string> most_harmful() const;

  const Recipe& best() const { return trials_.best().recipe; }
  const std::vector<RecipeTrial>& trials() const { return trials_.log(); }

 private:
  void try_sites(std::span<const SiteSetting> settings);
  bool is_settled(const SiteSetting& setting) const;
  void try_methods();
  void try_maps(const Steps& steps);
  void try_change(bool is_allowed, void (*change)(Recipe&));
  void try_weights(const Steps& steps);
  double current_loss(const Harm& harm) const;
  const std::vector<Harm>& current_harms();

  Quantizer& quantizer_;
  Pricer& pricer_;
  Trials trials_;
  HarmMeter meter_;
  /// By smoothing and centring, whether a trial with them was clearly more accurate than the best, and yet
  /// not kept.
  std::map<std::pair<float, SiteSetting::Centring>, bool> was_passed_over_;
  bool has_better_weights_ = false;
  std::vector<Harm> harms_;
  /// The recipe whose harms those are.
  std::optional<Recipe> surveyed_;
  /// Of the whole-model recipes.
  std::optional<Progress> progress_;
};

/// What to use when there are too few samples to choose with: the steps that seldom do harm.
Recipe default_recipe(Recipe start, const Steps& steps);

}  // namespace octavo::quantization
