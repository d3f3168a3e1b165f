#pragma once

#include <string_view>

// The files of src/report/page, which the build embeds.

namespace octavo::report {

extern const std::string_view kPageCss;
extern const std::string_view kGraphCss;
/// All the scripts, joined.
extern const std::string_view kPageScript;

}  // namespace octavo::report
