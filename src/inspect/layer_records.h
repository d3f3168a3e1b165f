#pragma once

#include <span>
#include <vector>

#include "octavo/inspect.h"
#include "runtime/plan.h"

namespace octavo::inspection {

/// The plan's layers in order, and then the nodes of its tail.
std::vector<LayerRecord> layer_records(const runtime::Plan& plan);

/// What a kernel reads and writes, weights included.
int64_t bytes_moved(const runtime::Plan& plan, const runtime::Step& step);

/// 0 if there are no multiply-accumulates at all.
double int8_mac_share(std::span<const LayerRecord> layers);

}  // namespace octavo::inspection
