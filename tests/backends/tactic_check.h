#pragma once

#include <gtest/gtest.h>

#include "backends/program_maker.h"
#include "runtime/backend.h"

namespace octavo::test {

/// Runs every tactic that `backend` would time anywhere in the program, each fed the reference's values, on
/// poisoned outputs between guard bytes. Passes if every layer has a tactic, and each gives the reference's
/// bytes (within one step on under 1% of values where the arithmetic is not exact) and writes nothing else.
::testing::AssertionResult every_tactic_agrees(const runtime::Backend& backend, ProgramMaker& maker);

}  // namespace octavo::test
