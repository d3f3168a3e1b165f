#include "compiler/tune/fastest_cover.h"

#include "compiler/cost/estimate.h"

namespace octavo::compiler {

void choose_fastest(const ir::Program& program, std::span<const std::vector<runtime::Tactic>> offered,
                    const TacticTime& time_of, const runtime::Rates& rates, TacticChoices& choices) {
  // Inside a model, a fused kernel is slower than alone. On an H100, each pair of YOLOX-nano's products that
  // had won by a hair lost half a microsecond.
  const double handicap_ms = 0.3 * rates.launch_ms;
  std::vector<double> time_from(offered.size() + 1, 0);
  for (size_t position = offered.size(); position-- > 0;) {
    time_from[position] = time_from[position + 1];
    const runtime::Tactic* best = nullptr;
    for (const runtime::Tactic& tactic : offered[position]) {
      const double total = time_of(position, tactic) + (tactic.layer_count > 1 ? handicap_ms : 0) +
                           time_from[position + tactic.layer_count];
      if (best && total >= time_from[position]) continue;
      best = &tactic;
      time_from[position] = total;
    }
    if (best) choices.record(program, position, best->name);
  }
}

TacticChoices choose_by_estimates(const ir::Program& program, const runtime::Backend& backend) {
  std::vector<std::vector<runtime::Tactic>> offered(program.layers.size());
  for (size_t position = 0; position < offered.size(); ++position)
    offered[position] = backend.tactics(program, position);
  TacticChoices choices;
  const auto estimate = [&](size_t position, const runtime::Tactic& tactic) {
    return estimate_ms(program, runtime::outline_step(program, position, tactic.layer_count), tactic.effort,
                       backend);
  };
  choose_fastest(program, offered, estimate, backend.rates(), choices);
  return choices;
}

}  // namespace octavo::compiler
