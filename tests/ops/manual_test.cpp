#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "backends/operator_cases.h"
#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "ops/composite/composite.h"
#include "ops/meaning.h"
#include "ops/registry.h"

namespace octavo::ops {
namespace {

constexpr std::string_view kIntroduction = R"(# Operators

Octavo imports ONNX opsets from 7 on, and upgrades those below 13 to 13. A model with other operators is refused
with a list of them all, and so is a node with an attribute that its operator does not read. `Constant` nodes
become constants, and a model's own functions are inlined.

- **Types** are those of the first input. Floats are FP32, FP16 and FP64, and arithmetic on all three is FP32.
  Integers have 8 to 64 bits, signed or not, and arithmetic on them is INT64. There are no strings, BF16,
  8-bit floats or 4-bit types.
- **Role** says what quantization does with the operator. A *product* is a convolution or a matrix product, which is the work
  that runs in INT8. An operator that *moves* elements does not change their values, so it can work on 8-bit data as it is.
  That holds for Resize only in mode `nearest`, for Pad except in mode `constant`, and for MaxPool without indices.

**Runs** says where the work is done, on the CPU and on a GPU alike.

| Runs | Meaning |
|---|---|
| region | On the device, fused with its neighbours into a [region](internals/architecture.md#regions) or into the epilogue of the layer before it |
| own kernel | On the device, in a kernel that was written for it or in a library's. Where both are listed, a region takes the forms that the kernel does not, such as a convolution whose weights are computed |
| constant | Nowhere: the result is worked out once the input shapes are known. One of over 2^24 elements is made on the host at each run |
| expanded | On the device, as the matrix products and regions that it becomes once the input shapes are known. A recurrent layer is unrolled, so building it takes longer with more steps |
| replaced | It becomes other operators on import |
| host | On the reference kernel, which is slow, and for which the data leaves a GPU. An `If` with a constant condition is replaced by its branch, and a `Loop` with a fixed number of turns is unrolled. For any other, the CPU chooses the branch or counts the turns, and the body is compiled for the device if it is [quantized](accuracy.md#if-and-loop) or has 2^20 multiply-accumulates or more |

The size of the result of a `NonZero` or a `NonMaxSuppression` depends on the data, but has a bound. These nodes and those that follow
them run on the device, on tensors that are [padded to that bound](internals/architecture.md#shapes-that-depend-on-the-data). That covers
the whole of torchvision's Faster R-CNN and Mask R-CNN, with their `If` and `Loop`. The padded work is limited to 2^38
multiply-accumulates and 2^31 elements on a GPU, and 2^24 and 2^22 on a CPU.

A node runs on the host if it is beyond that limit, or would mix padding with data, as a Softmax along such an axis would. `--verbose` gives the reason.
So does one whose size has no known bound, as with a Reshape or a Range whose sizes are computed from the input's values, and so do the nodes that
follow either kind. There are two exceptions, which run on the device:

- Convolutions and matrix products with constant weights that process each row independently, as the second stage of
  Faster R-CNN does for each proposed box.
- The network after a node whose sizes depend only on a parameter, such as a Resize by a ratio that is an input of the model.

A CumSum whose axis is not constant runs on the host too. `build` and `quantize` name all host nodes in a warning, and
[`inspect`](debugging.md#host-steps-and-estimates) counts them.

This page is generated from the registry and the compiler: `OCTAVO_UPDATE_DOCS=1 build/test_ops` rewrites it.
[Architecture](internals/architecture.md#adding-an-operator) shows how to add an operator.

| Operator | Types | Role | Runs | Limits |
|---|---|---|---|---|
)";

// Whether the compiler gives one of the operator's test cases a layer that is no region.
bool has_own_kernel(const Operator& op) {
  const auto is_region = [](const ir::Layer& layer) {
    return layer.as<ir::RegionLayer>() || layer.as<ir::PointwiseLayer>();
  };
  return std::ranges::any_of(test::cases_of(op), [&](const test::GraphCase& given) {
    return !std::ranges::all_of(compiler::compile(compiler::prepare(given.graph), {}).program.layers,
                                is_region);
  });
}

std::string where_it_runs(const Operator& op) {
  if (!op.run) return "replaced";
  if (find_composite(op.name)) return "expanded";
  if (op.name == "NonZero" || op.name == "NonMaxSuppression") return "own kernel";
  if (!test::runs_with_static_shapes(op)) return "host";
  std::vector<std::string> places;
  if (op.role == Role::Product || has_own_kernel(op)) places.emplace_back("own kernel");
  if (has_meaning(op)) places.emplace_back("region");
  return places.empty() ? "constant" : join(places, ", ");
}

constexpr std::string_view kReplaced = R"(
## Replaced on import

These become the operators above, so a file that Octavo writes holds none of them. They include what ONNX Runtime's
optimiser and quantizer write. A file of integer operators can be run, inspected and built, but not quantized again.
A sequence must be made and used up within one graph, and cannot be an input or an output.

| Operator | Becomes | Limits |
|---|---|---|
)";

std::string operators_page() {
  constexpr std::array kTypes{"any", "floats, integers", "floats", "integers", "bool"};
  constexpr std::array kRoles{"", "product", "moves", "moves"};
  std::string page(kIntroduction);
  for (const Operator& op : all_operators()) {
    page += fmt::format("| `{}` | {} | {} | {} | {} |\n", op.name, kTypes[static_cast<size_t>(op.accepts)],
                        kRoles[static_cast<size_t>(op.role)], where_it_runs(op), op.limits);
  }
  page += kReplaced;
  for (const Composite& op : all_composites()) {
    if (find_replaced(op.name)) page += fmt::format("| `{}` | {} | {} |\n", op.name, op.parts, op.limits);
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
    const bool has_body = op.name == "If" || op.name == "Loop";
    EXPECT_EQ(op.role == Role::Product || has_body, op.macs != nullptr) << op.name;
  }
  for (const Composite& op : all_composites()) {
    EXPECT_EQ(find_composite(op.name), &op) << op.name;
    EXPECT_TRUE(op.expand && op.parts.empty() == (find_operator(op.name) != nullptr)) << op.name;
  }
}

}  // namespace
}  // namespace octavo::ops
