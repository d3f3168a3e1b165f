#include "compiler/tune/tactic_choices.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

namespace octavo::compiler {
namespace {

using namespace ir;
using namespace runtime;

int64_t result_size(const Program& program, const Layer& layer) {
  int64_t size = 1;
  for (const ValueId id : layer.writes()) size += program[id].rows();
  return size;
}

// The best attention depends on the number of keys as much as on the rows, so like lengths are asked first.
std::vector<std::string> names_of(const Layer& layer) {
  const auto* attention = layer.as<AttentionLayer>();
  if (!attention) return {layer.name};
  return {
      fmt::format("{} with up to {} keys", layer.name, std::bit_ceil(static_cast<uint64_t>(attention->keys))),
      layer.name};
}

const Tactic* nearest_offered(const std::map<int64_t, std::string>& winners, int64_t own_size,
                              const std::vector<Tactic>& tactics) {
  const Tactic* best = nullptr;
  double nearest = INFINITY;
  for (const auto& [size, name] : winners) {
    const auto offered = std::ranges::find(tactics, name, &Tactic::name);
    const double distance = std::fabs(std::log(static_cast<double>(size) / static_cast<double>(own_size)));
    if (offered == tactics.end() || !(distance < nearest)) continue;
    nearest = distance;
    best = &*offered;
  }
  return best;
}

}  // namespace

void TacticChoices::record(const Program& program, size_t position, const std::string& tactic) {
  const Layer& layer = program.layers[position];
  for (const std::string& name : names_of(layer)) table_[name][result_size(program, layer)] = tactic;
}

const Tactic& TacticChoices::choose(const Program& program, size_t position,
                                    const std::vector<Tactic>& tactics) const {
  const Layer& layer = program.layers[position];
  for (const std::string& name : names_of(layer)) {
    const auto winners = table_.find(name);
    if (winners == table_.end()) continue;
    if (const Tactic* best = nearest_offered(winners->second, result_size(program, layer), tactics))
      return *best;
  }
  return tactics.front();
}

std::set<std::string> TacticChoices::nearby_winners(const Program& program, size_t position) const {
  // It takes in two or three measured sizes on each side.
  constexpr int64_t kNear = 3;
  const Layer& layer = program.layers[position];
  const auto winners = table_.find(layer.name);
  if (winners == table_.end()) return {};
  const int64_t own_size = result_size(program, layer);
  std::set<std::string> names;
  for (const auto& [size, name] : winners->second) {
    if (size <= kNear * own_size && own_size <= kNear * size) names.insert(name);
  }
  return names;
}

}  // namespace octavo::compiler
