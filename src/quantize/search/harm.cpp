#include "quantize/search/harm.h"

#include <algorithm>

#include "base/log.h"
#include "base/progress.h"

namespace octavo::quantization {

// One group in INT8 at a time, for the reasons that compare/blame.cpp gives.
std::vector<Harm> measure_harm(Quantizer& quantizer, Judge& judge, const Recipe& recipe) {
  constexpr int64_t kMostGroups = 64;
  constexpr double kMacBudget = 1e12;
  const Placement& placement = quantizer.placement();
  std::vector<size_t> quantized;
  Recipe all_float = recipe;
  for (size_t id = 0; id < placement.products.size(); ++id) {
    if (all_float.in_float.emplace(id, "").second) quantized.push_back(id);
  }
  const int64_t count = std::ssize(quantized), groups = std::min(count, kMostGroups);
  const auto samples = static_cast<int64_t>(
      std::clamp(kMacBudget / static_cast<double>(groups * placement.macs + 1), 1.0, 32.0));

  std::vector<Harm> harms(groups);
  Progress progress("Finding the harmful layers", groups);
  for (int64_t group = 0; group < groups; ++group, progress.advance()) {
    Harm& harm = harms[group];
    harm.products.assign(quantized.begin() + group * count / groups,
                         quantized.begin() + (group + 1) * count / groups);
    Recipe alone = all_float;
    for (const size_t id : harm.products) {
      alone.in_float.erase(id);
      harm.macs += placement.products[id].macs;
    }
    harm.loss = judge.score(quantizer.apply(alone).graph, samples).loss();
    log_verbose("{:6.1f} dB with only {} in INT8", tasks::decibels(1, harm.loss),
                placement.products[harm.products[0]].name);
  }
  std::ranges::stable_sort(harms, std::greater<>(), &Harm::loss);
  return harms;
}

}  // namespace octavo::quantization
