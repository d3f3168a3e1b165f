// Whether each GPU has room for what it is offered, which its limits and the compiled code tell.

#include <filesystem>
#include <set>

#include "backends/cuda/loader.h"
#include "backends/machine_code.h"
#include "backends/program_maker.h"
#include "base/file.h"
#include "support/named_gpus.h"
#include "support/temporary_folder.h"

namespace octavo::test {
namespace {

// From the CUDA programming guide, and apart from the planner's own table, so that a slip in that shows.
struct MultiprocessorLimits {
  int shared_kibibytes, reserved_kibibytes, threads;

  static MultiprocessorLimits of(int capability) {
    if (capability == 75) return {64, 0, 1024};
    if (capability == 80 || capability == 87) return {164, 1, capability == 80 ? 2048 : 1536};
    return capability == 90 || capability == 100 ? MultiprocessorLimits{228, 1, 2048}
                                                 : MultiprocessorLimits{100, 1, 1536};
  }

  bool holds(const runtime::Footprint& planned, int static_shared_bytes = 0, int registers = 0) const {
    // Each of the four schedulers has a quarter of the registers, and gives them out in eights.
    const int warps = ceil_div(planned.blocks * planned.threads, 4 * 32);
    const int bytes = round_up(planned.shared_bytes + static_shared_bytes + 1024 * reserved_kibibytes, 128);
    return planned.blocks * planned.threads <= threads && planned.blocks * bytes <= 1024 * shared_kibibytes &&
           warps * 32 * round_up(registers, 8) <= 16384;
  }
};

// A layer for each family of kernels. `scale` multiplies their channels.
void add_each_family(ProgramMaker& maker, int64_t scale) {
  using ir::ActivationKind;
  const EpilogueForm silu{.activation = {ActivationKind::Silu}, .folded = false};
  const EpilogueForm stream{.output = DType::Float16,
                            .activation = {},
                            .combine = ir::Combine::Add,
                            .operand_type = DType::Float16};
  const auto input = [&](Shape shape) {
    shape[1] *= scale;
    return maker.input(DType::Int8, shape);
  };
  const ValueId image = maker.input(ir::plain_value("image", DType::Float32, {1, 3, 64, 64}));
  const ValueId stem =
      maker.conv(maker.pointwise(image, 1, {.activation = {}}), square_conv(32 * scale, 5 + 2 * scale, 2));
  maker.pool(stem, ir::PoolLayer::Kind::Max, {3, 2, 1, 1}, {3, 2, 1, 1}, {});
  maker.make_last_a_copy();
  maker.conv(input({1, 32, 40, 40}), square_conv(32, 3), silu);
  maker.conv(input({1, 128, 7, 7}), square_conv(128, 3));
  ConvForm depthwise = square_conv(96 * scale, 5);
  depthwise.groups = depthwise.output_channels;
  maker.conv(input({2, 96, 56, 56}), depthwise, silu);
  maker.conv(input({1, 64, 192, 192}), square_conv(256, 3), silu);
  maker.conv(input({1, 320, 1, 8000}), square_conv(512, 1), stream);
  const ValueId shortcut = maker.conv(input({1, 64, 1, 8000}), square_conv(256, 1), {.activation = {}});
  const ValueId wide = maker.conv(input({1, 64, 1, 8000}), square_conv(256, 1),
                                  {.combine = ir::Combine::Add, .operand = shortcut});
  maker.conv(wide, square_conv(64 * scale, 1));
  for (const int64_t keys : {197, 600}) {
    maker.attention({.heads = 2,
                     .queries = 200,
                     .keys = keys,
                     .head_size = 64 * std::min<int64_t>(scale, 4),
                     .value_size = 64},
                    0, {.activation = {}}, DType::Float16, false);
  }
  const ValueId x = input({1, 96, 7, 7}), pooled = maker.pool(x, ir::PoolLayer::Kind::Average, {7}, {7}, {});
  const ValueId gate = maker.conv(maker.conv(pooled, square_conv(24 * scale, 1)), square_conv(96 * scale, 1));
  maker.pointwise(x, 1, {.combine = ir::Combine::MultiplyAfterActivation, .operand = gate});
}

class CompiledCode : public Planning, public ::testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    Planning::SetUp();
    if (!IsSkipped() && !can_read_machine_code())
      GTEST_SKIP() << "cuobjdump and nvdisasm are not on the PATH";
  }

  const int capability = cuda::find_gpu_model(GetParam())->compute_capability;
};

INSTANTIATE_TEST_SUITE_P(, CompiledCode, ::testing::Values("t4", "a100"),
                         [](const auto& test) { return test.param; });

}  // namespace

TEST_F(Planning, EveryTacticFitsItsGpu) {
  for (const int64_t scale : {1, 2, 3, 8}) {
    ProgramMaker maker(1);
    add_each_family(maker, scale);
    const ir::Program& program = maker.finish();
    for (const cuda::GpuModel& gpu : cuda::kGpuModels) {
      const auto planner = cuda::open_planner(std::string(gpu.name));
      for (size_t position = 0; position < program.layers.size(); ++position) {
        for (const runtime::Tactic& tactic : planner->tactics(program, position)) {
          EXPECT_TRUE(tactic.footprint.threads > 0 || !tactic.compile) << tactic.name;
          EXPECT_TRUE(MultiprocessorLimits::of(gpu.compute_capability).holds(tactic.footprint))
              << gpu.name << ": " << tactic.name << " on " << signature(program, program.layers[position]);
        }
      }
    }
  }
}

TEST_P(CompiledCode, OfTemplatesHasItsOccupancyAndNoSpills) {
  ProgramMaker maker(1);
  add_each_family(maker, 1);
  const ir::Program& program = maker.finish();
  const auto planner = cuda::open_planner(GetParam());
  const TemporaryFolder folder;
  std::set<std::string> seen;
  int main_loops = 0;
  for (size_t position = 0; position < program.layers.size(); ++position) {
    for (const runtime::Tactic& tactic : planner->tactics(program, position)) {
      if (!tactic.compile || !tactic.is_worth_timing) continue;
      const std::string code = tactic.compile().get();
      if (!seen.insert(code).second) continue;
      write_file(folder / "kernel.cubin", code);
      const MachineKernel kernel = read_machine_code(folder / "kernel.cubin", capability).at(0);
      SCOPED_TRACE(tactic.name + " on " + signature(program, program.layers[position]));
      EXPECT_GT(kernel.registers, 0);
      EXPECT_TRUE(MultiprocessorLimits::of(capability)
                      .holds(tactic.footprint, kernel.static_shared_bytes, kernel.registers))
          << kernel.registers << " registers";
      EXPECT_EQ(kernel.spills, 0);
      main_loops += kernel.main_loops;
    }
  }
  EXPECT_GE(main_loops, 20);
}

TEST_P(CompiledCode, OfTheLibraryFitsAndHasNoSpills) {
  const auto library = std::filesystem::canonical("/proc/self/exe").replace_filename("liboctavo_cuda.so");
  const std::vector<MachineKernel> kernels = read_machine_code(library, capability);
  if (kernels.empty()) GTEST_SKIP() << "this build is for other GPUs";
  int main_loops = 0;
  for (const MachineKernel& kernel : kernels) {
    EXPECT_TRUE(MultiprocessorLimits::of(capability).holds({32}, kernel.static_shared_bytes)) << kernel.name;
    EXPECT_EQ(kernel.spills, 0) << kernel.name;
    main_loops += kernel.main_loops;
  }
  EXPECT_GE(main_loops, 20);
}

}  // namespace octavo::test
