#pragma once

#include <span>

#include "octavo/inspect.h"
#include "runtime/plan.h"

namespace octavo::inspection {

/// Gives each of the plan's layers that touches floats, converts, or lacks a fast kernel its reason and cure.
void add_reasons(const runtime::Plan& plan, std::span<LayerRecord> records);

}  // namespace octavo::inspection
