#include "support/temporary_folder.h"

#include <cstdlib>
#include <filesystem>

#include "base/error.h"

namespace octavo::test {

TemporaryFolder::TemporaryFolder() : path_(std::filesystem::temp_directory_path() / "octavo-test-XXXXXX") {
  if (!mkdtemp(path_.data())) fail_internal("cannot make {}", path_);
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace octavo::test
