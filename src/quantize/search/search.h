#pragma once

#include "quantize/search/harm.h"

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
};

/// A greedy search over recipes, judged at the model's outputs.
class Search {
 public:
  Search(Quantizer& quantizer, Judge& judge, Recipe start);

  /// Keeps whichever is best, however narrowly.
  void compare_methods(std::span<const calibrate::RangeMethod> methods);
  /// Tries whole-model recipes, and then other settings for the most harmful tensors.
  void run(const Steps& steps);

  const Recipe& best() const { return best_; }
  const std::vector<RecipeTrial>& trials() const { return trials_; }

 private:
  enum class Bar { Any, WholeModel, OneTensor };

  double margin_for(int64_t added_nodes, Bar bar) const;
  /// Keeps the recipe if it is better. Returns its loss either way.
  double attempt(const Recipe& recipe, Bar bar, const std::string& name = "");
  double attempt_for(size_t site, const SiteSetting& setting);
  void try_sites(std::span<const SiteSetting> settings);
  void try_methods();
  void try_maps(const Steps& steps);
  void refine_map(size_t site, const Steps& steps);
  void refine(const Steps& steps);

  Quantizer& quantizer_;
  Judge& judge_;
  Recipe best_;
  comparison::Score best_score_;
  int64_t best_extra_nodes_ = 0;
  /// By the hash of each model judged.
  std::map<uint64_t, double> losses_;
  size_t last_trial_ = 0;
  std::vector<RecipeTrial> trials_;
};

/// What to use when there are too few samples to choose with: the steps that seldom do harm.
Recipe default_recipe(Recipe start, const Steps& steps);

}  // namespace octavo::quantization
