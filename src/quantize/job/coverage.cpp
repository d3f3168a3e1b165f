#include "quantize/job/coverage.h"

#include "base/text.h"
#include "quantize/calibration.h"
#include "quantize/placement/decisions.h"

namespace octavo::quantization {
namespace {

// The sites that hold any values when the float model runs on the verdict's samples.
calibrate::Statistics sites_reached(const Problem& problem) {
  return calibrate_on(problem.verdict_samples(), problem.model, problem.placement, problem.device,
                      {.batch = problem.batch}, [](const data::Batch&, const NamedTensors&) {})
      .statistics;
}

}  // namespace

std::vector<std::string> gaps_in(const Check& check, const Problem& problem, const Recipe& recipe) {
  if (!problem.verdict_samples() || problem.is_random()) return {};
  const Placement& placement = problem.placement;
  const GraphIndex index(problem.model);
  NameSet measured;
  for (const auto& [name, scores] : check.evaluation.outputs) {
    if (scores.sqnr_db) add_tensors_behind(index, placement.decisions, name, measured);
  }
  std::vector<std::string> gaps;
  gaps.reserve(check.left_out.size());
  for (const auto& [name, count] : check.left_out) {
    gaps.push_back(fmt::format(
        "the figures for '{}' leave out {} of {} samples, for which its shape differs from the float model's",
        name, count, check.evaluation.samples));
  }

  std::optional<calibrate::Statistics> reached;
  std::vector<std::string> unreached, unseen;
  for (size_t id = 0; id < placement.products.size(); ++id) {
    if (recipe.in_float.contains(id)) continue;
    const Product& product = placement.products[id];
    const Site& site = placement.sites[product.site];
    if (site.is_conditional() && !reached) reached = sites_reached(problem);
    const auto is_measured = [&](const std::string& tensor) { return measured.contains(tensor); };
    if (site.is_conditional() && !reached->tensors.contains(site.tensor)) {
      unreached.push_back(product.name);
    } else if (!is_measured(product.output) && std::ranges::none_of(product.owner_results, is_measured)) {
      unseen.push_back(product.name);
    }
  }
  if (!unreached.empty())
    gaps.push_back(fmt::format(
        "the verdict does not cover these INT8 layers, because none of its samples reaches them: {}. Give "
        "--val with samples that do, or leave them out with --keep-float",
        join_some(unreached)));
  if (!unseen.empty())
    gaps.push_back(
        fmt::format("the verdict does not cover these INT8 layers, because no result of theirs could be "
                    "compared with the "
                    "float model's: {}. Check them with --metric, or leave them out with --keep-float",
                    join_some(unseen)));
  return gaps;
}

}  // namespace octavo::quantization
