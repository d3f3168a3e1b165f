#include <gtest/gtest.h>

#include <array>
#include <cstdlib>

#include "base/error.h"
#include "base/file.h"
#include "ops/registry.h"

namespace octavo::ops {
namespace {

constexpr std::string_view kIntroduction = R"(# Operators

Octavo imports ONNX opsets from 7 on, and upgrades those below 13 to 13. A model with other operators is refused
with a list of them all, and so is a node with an attribute that its operator does not read. `Constant` nodes
become constants, and a model's own functions are inlined.

- **Types** are those of the first input. Floats are FP32, FP16 and FP64, and arithmetic on all three is FP32.
  Integers have 8 to 64 bits, signed or not, and arithmetic on them is INT64. There are no strings, sequences,
  BF16, 8-bit floats or 4-bit types.
- A **product** is the work that INT8 is for. An operator that **moves** elements commutes with per-tensor
  quantization; Resize does so only in mode `nearest`, Pad except in mode `constant`, and MaxPool without indices.

This page is generated from the registry: `OCTAVO_UPDATE_DOCS=1 build/test_ops` rewrites it. A new operator takes
a file in `src/ops/kernels`, a line in `src/ops/registry.cpp` and a test.

| Operator | Types | Role | Limits |
|---|---|---|---|
)";

std::string operators_page() {
  constexpr std::array kTypes{"any", "floats, integers", "floats", "integers", "bool"};
  constexpr std::array kRoles{"", "product", "moves", "moves"};
  std::string page(kIntroduction);
  for (const Operator& op : all_operators()) {
    page += fmt::format("| `{}` | {} | {} | {} |\n", op.name, kTypes[static_cast<size_t>(op.accepts)],
                        kRoles[static_cast<size_t>(op.role)], op.limits);
  }
  return page;
}

TEST(Manual, ListsTheRegistry) {
  if (std::getenv("OCTAVO_UPDATE_DOCS")) write_file(OCTAVO_OPERATORS_PAGE, operators_page());
  EXPECT_EQ(read_file(OCTAVO_OPERATORS_PAGE), operators_page());
}

TEST(Registry, HoldsEachOperatorOnceAndComplete) {
  for (const Operator& op : all_operators()) {
    EXPECT_EQ(find_operator(op.name), &op) << op.name;
    EXPECT_TRUE((op.infer && op.run) || op.upgrade) << op.name;
    EXPECT_EQ(op.role == Role::Product, op.macs != nullptr) << op.name;
  }
}

}  // namespace
}  // namespace octavo::ops
