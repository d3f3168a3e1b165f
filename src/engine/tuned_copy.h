#pragma once

// An engine that comes from another device can be tuned once, when it is first loaded. The result is kept in
// the cache folder as an ordinary engine.

#include <functional>
#include <string>

#include "engine/engine_file.h"

namespace octavo::engine {

/// The path of the copy for `device`, or empty if there is none. `identity` is a hash of the engine's
/// permanent part. If there is none yet and OCTAVO_TUNE_ON_LOAD is 1, it is made of what `read` returns.
std::string tuned_copy(uint64_t identity, Device& device, const std::function<ModelFile()>& read);

}  // namespace octavo::engine
