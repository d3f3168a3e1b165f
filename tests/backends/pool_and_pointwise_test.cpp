#include <array>

#include "backends/tactic_check.h"
#include "backends/under_test.h"

namespace octavo::test {
namespace {

using PoolKind = ir::PoolLayer::Kind;

constexpr std::array kLayerTypes{DType::Int8, DType::UInt8, DType::Float32};

ValueId random_image(ProgramMaker& maker, DType type) {
  Random& random = maker.random;
  const Shape shape{random.integer(1, 3), random.integer(1, 70), random.integer(4, 12),
                    random.integer(4, 40)};
  const ValueId image =
      maker.input(type, shape, type == DType::UInt8 ? static_cast<int32_t>(random.integer(0, 255)) : 0);
  if (random.integer(0, 3) == 0) maker.widen(image);
  return image;
}

}  // namespace

TEST_P(EachBackend, RandomResamplings) {
  for (uint64_t seed = 0; seed < 18; ++seed) {
    ProgramMaker maker(seed);
    const ValueId x = random_image(maker, kLayerTypes[seed % 3]);
    const int64_t height = maker.random.integer(1, 9), width = maker.random.integer(1, 40);
    maker.resample(x, height, width, int64_t{1} << seed / 3 % 3, maker.random_epilogue());
    ASSERT_TRUE(every_tactic_agrees(*backend, maker)) << "seed " << seed;
  }
}

TEST_P(EachBackend, RandomPools) {
  for (uint64_t seed = 0; seed < 36; ++seed) {
    ProgramMaker maker(seed);
    const DType type = kLayerTypes[seed % 3];
    const ValueId x = random_image(maker, type);
    const auto axis = [&] {
      const int64_t kernel = maker.random.integer(1, 4);
      return AxisForm{kernel, maker.random.integer(1, 3), maker.random.integer(0, kernel - 1),
                      maker.random.integer(0, kernel - 1)};
    };
    const AxisForm height = axis(), width = axis();
    maker.pool(x, static_cast<PoolKind>(seed / 3 % 3), height, width, maker.random_epilogue());
    maker.pool(x, PoolKind::Max, height, width, {.output = type});
    maker.make_last_a_copy();
    const Shape shape = maker.program[x].shape;
    maker.pool(x, seed % 2 ? PoolKind::Max : PoolKind::Average, {shape[2]}, {shape[3]},
               maker.random_epilogue());
    ASSERT_TRUE(every_tactic_agrees(*backend, maker)) << "seed " << seed;
  }
}

TEST_P(EachBackend, RandomPointwiseLayersAndLayoutChanges) {
  for (uint64_t seed = 0; seed < 36; ++seed) {
    ProgramMaker maker(seed);
    const DType type = kLayerTypes[seed % 3];
    const ValueId x = random_image(maker, type);
    const ValueId plain = maker.input(ir::plain_value("plain", type, maker.program[x].shape));
    for (const ValueId input : {x, plain}) {
      for (const int64_t channel_axis : {1, 3}) maker.pointwise(input, channel_axis, maker.random_epilogue());
    }
    ASSERT_TRUE(every_tactic_agrees(*backend, maker)) << "seed " << seed;
  }
}

TEST_P(EachBackend, AGateScalesEachImage) {
  for (const DType type : kLayerTypes) {
    ProgramMaker maker(1);
    const ValueId gate = maker.input(DType::Float32, {3, 40, 1, 1});
    // The larger images give each thread of a narrow GPU several turns.
    for (const int64_t height : {5, 41}) {
      maker.pointwise(maker.input(type, {3, 40, height, 7}), 1,
                      {.activation = {}, .combine = ir::Combine::MultiplyAfterActivation, .operand = gate});
    }
    const ValueId large = maker.input(type, {3, 40, 41, 7});
    maker.pointwise(large, 1, {.combine = ir::Combine::Add, .operand = large});
    EXPECT_TRUE(every_tactic_agrees(*backend, maker));
  }
}

}  // namespace octavo::test
