#pragma once

#include "engine/context.h"
#include "octavo/bench.h"

namespace octavo::api {

/// The time of each kernel of the call that `context` has just made.
std::vector<KernelTime> profile_kernels(engine::Context& context);

}  // namespace octavo::api
