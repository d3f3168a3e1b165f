#pragma once

#include <string>

#include "base/file.h"
#include "calibrate/statistics.h"

// The format is described in docs/formats.md.

namespace octavo::calibrate {

std::string serialize_statistics(const Statistics& statistics);
Statistics parse_statistics(Bytes bytes);

}  // namespace octavo::calibrate
