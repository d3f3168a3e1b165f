#pragma once

#include "octavo/inspect.h"

namespace octavo::inspection {

/// From the JSON of trtexec's --exportLayerInfo and, unless `profile_path` is empty, of its --exportProfile.
Inspection read_trt_layers(const std::string& layers_path, const std::string& profile_path);

}  // namespace octavo::inspection
