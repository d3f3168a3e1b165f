#pragma once

#include <vector>

#include "octavo/inspect.h"
#include "ops/infer.h"

namespace octavo::inspection {

/// A record for each product in the node's bodies, which are planned only when they run. Both branches of an
/// If count, and one turn of a Loop. `types` has those of what the node reads.
std::vector<LayerRecord> body_records(const Node& owner, const ops::TypeMap& types);

}  // namespace octavo::inspection
