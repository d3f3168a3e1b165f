#pragma once

#include <span>
#include <string>

#include "octavo/run.h"

namespace octavo::api {

/// Writes each output into `folder` under its own name, and records the files in it. With the format "png",
/// outputs that are images become one picture a sample, and the others stay .npy.
void write_outputs(const std::string& folder, const std::string& format, std::span<RunOutput> outputs);

}  // namespace octavo::api
