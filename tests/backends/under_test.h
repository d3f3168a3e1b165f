#pragma once

#include <gtest/gtest.h>

#include <memory>
#include <string>

#include "runtime/backend.h"

namespace octavo::test {

/// The fixture of every test that runs once on each fast back end. It skips those that this machine lacks.
class EachBackend : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;

  std::shared_ptr<const runtime::Backend> backend;
};

}  // namespace octavo::test
