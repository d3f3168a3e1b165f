#include "quantize/search/tables.h"

#include "base/log.h"

namespace octavo::quantization {

// Each table is tried in the float model, where its noise is not buried under the chance of other roundings.
Recipe with_harmless_tables(Quantizer& quantizer, Judge& judge, Recipe recipe) {
  // Noise adds up, so together they cost at most 0.2 dB.
  constexpr double kShareOfLoss = 0.05;
  const Placement& placement = quantizer.placement();
  if (placement.tables.empty()) return recipe;
  double allowed = kShareOfLoss * judge.score(quantizer.apply(recipe).graph).loss();
  Recipe alone;
  for (size_t id = 0; id < placement.products.size(); ++id) alone.in_float.emplace(id, "");
  for (size_t id = 0; id < placement.tables.size(); ++id) {
    alone.tables = {id};
    const double loss = judge.score(quantizer.apply(alone).graph).loss();
    log_verbose("{:6.1f} dB with only {} in INT8", tasks::decibels(1, loss), placement.tables[id].constant);
    if (loss <= allowed) {
      allowed -= loss;
      recipe.tables.insert(id);
    } else {
      log_notice("the table '{}' stays in float, because rounding it would cost accuracy",
                 placement.tables[id].constant);
    }
  }
  return recipe;
}

}  // namespace octavo::quantization
