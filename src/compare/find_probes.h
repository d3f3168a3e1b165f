#pragma once

#include <functional>

#include "compare/probe.h"
#include "engine/engine.h"

namespace octavo::comparison {

using IsShared = std::function<bool(const std::string& tensor)>;

/// A probe for each value that the plan's kernels write and for each input, in order.
std::vector<Probe> plain_probes(const runtime::Plan& plan);

/// Probes for those of them that hold a tensor which the other side has too, whether as it is, quantized,
/// mapped by channel, or beside others.
std::vector<Probe> find_probes(engine::Engine& engine, const NamedShapes& shapes, const IsShared& is_shared);

}  // namespace octavo::comparison
