#include "compiler/cost/traffic.h"

#include <algorithm>
#include <map>
#include <set>

#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace octavo::compiler {

namespace {

// A region touches no more of a tensor than its loads have positions, as with a slice or a gather.
std::map<ir::ValueId, int64_t> positions_loaded(const ir::Layer& layer) {
  std::map<ir::ValueId, int64_t> positions;
  const auto* work = layer.as<ir::RegionLayer>();
  if (!work) return positions;
  for (const ir::ValueId id : work->inputs) positions[id] = 0;
  for (const expr::Expr& load : work->region.terms(expr::Opcode::Load)) {
    if (load->memory.kind != expr::Memory::Kind::Table)
      positions[static_cast<ir::ValueId>(load->memory.id)] += work->region.positions_of(load[0]);
  }
  return positions;
}

}  // namespace

Traffic traffic_of(const ir::Program& program, const runtime::Step& step) {
  std::set<std::pair<ir::ValueId, size_t>> counted;
  const auto loaded = positions_loaded(program.layers[step.first_layer]);
  const auto elements_touched = [&](ir::ValueId id) {
    const int64_t all = element_count(program[id].shape);
    return loaded.contains(id) ? std::min(all, loaded.at(id)) : all;
  };
  const auto total = [&](const std::vector<ir::ValueId>& ids) {
    int64_t bytes = 0;
    for (const ir::ValueId id : ids) {
      if (counted.emplace(program.owner(id), program[id].offset).second)
        bytes += elements_touched(id) * static_cast<int64_t>(size_of(program[id].type));
    }
    return bytes;
  };
  Traffic traffic{total(step.reads), total(step.writes)};
  const auto layers = std::span(program.layers).subspan(step.first_layer, step.layer_count);
  for (const ir::Layer& layer : layers) {
    if (const auto* conv = layer.as<ir::ConvLayer>())
      traffic.read += static_cast<int64_t>(conv->weights.tensor.byte_size());
  }
  return traffic;
}

}  // namespace octavo::compiler
