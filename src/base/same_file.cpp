#include "base/same_file.h"

#include <filesystem>

#include "base/error.h"

namespace octavo {

void check_distinct(const std::string& output, std::span<const std::string> others) {
  for (const std::string& other : others) {
    std::error_code absent;
    if (output.empty() || (output != other && !std::filesystem::equivalent(output, other, absent))) continue;
    fail_input("{}: this command also uses that file, whose contents would be lost; choose another name",
               output);
  }
}

}  // namespace octavo
