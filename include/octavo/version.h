#pragma once

#include <string_view>

namespace octavo {

/// The release, as "major.minor.patch".
std::string_view version();

}  // namespace octavo
