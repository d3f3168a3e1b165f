#pragma once

#include <span>
#include <string>

namespace octavo {

/// Refuses to let `output` replace any of `others`, the files that the same command reads or writes.
void check_distinct(const std::string& output, std::span<const std::string> others);

}  // namespace octavo
