#include <rapidcheck.h>

#include <cmath>

#include "support/checks.h"
#include "tensor/convert.h"
#include "tensor/half.h"
#include "tensor/rounding.h"
#include "tensor/shape.h"

namespace octavo::test {

TEST(Rounding, TiesGoToEvenBeforeTheZeroPointIsAdded) {
  EXPECT_EQ(round_to_int8(0.5f), 0);
  EXPECT_EQ(round_to_int8(1.5f), 2);
  EXPECT_EQ(round_to_int8(-2.5f), -2);
  EXPECT_EQ(round_to_uint8(0.5f, 1), 1);
}

TEST(Rounding, SaturatesAndTakesNanAsZero) {
  EXPECT_EQ(round_to_int8(1e30f), 127);
  EXPECT_EQ(round_to_int8(-INFINITY), -128);
  EXPECT_EQ(round_to_uint8(250, 10), 255);
  EXPECT_EQ(round_to_uint8(NAN, 10), 10);
}

TEST(Half, EveryValueSurvivesAndMidpointsRoundToEven) {
  for (uint16_t bits = 0; bits < 0x7bff; ++bits) {
    const float value = to_float({bits}), next = to_float({static_cast<uint16_t>(bits + 1)});
    ASSERT_EQ(to_half(value).bits, bits);
    ASSERT_EQ(to_half((value + next) / 2).bits, bits + bits % 2);
  }
  EXPECT_EQ(to_float(to_half(-65519.0f)), -65504.0f);
  EXPECT_EQ(to_float(to_half(65520.0f)), INFINITY);
}

TEST(Shape, NamedShapesSurviveWritingAndReading) {
  EXPECT_TRUE(rc::check([] {
    const auto name = *rc::gen::container<std::string>(rc::gen::elementOf(std::string("ax:/._0")));
    const auto shape = *rc::gen::resize(4, rc::gen::container<Shape>(rc::gen::inRange<int64_t>(1, 999)));
    const NamedShapes shapes{{name, shape}, {"other", {3}}};
    RC_ASSERT(parse_named_shapes(format_named_shapes(shapes)) == shapes);
  }));
}

TEST(Shape, RefusesNonsense) {
  EXPECT_TRUE(refuses([] { parse_named_shapes("input:8x0"); }, {"8x0"}));
  EXPECT_TRUE(refuses([] { parse_named_shapes("a:1,a:2"); }, {"twice"}));
  EXPECT_TRUE(refuses([] { Tensor(DType::Int8, {1LL << 32, 1LL << 32}); }, {"2^40"}));
}

TEST(Convert, TransposesAndCasts) {
  const Tensor tensor = make_tensor<float>({2, 3}, {1, 2, 3, 4, 5, 1e9f});
  const Tensor result = cast(transpose(tensor, Shape{1, 0}), DType::Int8);
  EXPECT_TRUE(identical(result, make_tensor<int8_t>({3, 2}, {1, 4, 2, 5, 3, 127})));
}

}  // namespace octavo::test
