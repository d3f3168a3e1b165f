#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <initializer_list>
#include <string_view>

#include "base/random.h"
#include "octavo/tensor.h"

namespace octavo::test {

/// Passes if `body` throws a BadInput error whose message holds every one of `words`.
::testing::AssertionResult refuses(const std::function<void()>& body,
                                   std::initializer_list<std::string_view> words);

/// Passes if the shapes agree and every |actual - expected| <= absolute + relative * |expected|.
::testing::AssertionResult close(const Tensor& actual, const Tensor& expected, double absolute = 1e-5,
                                 double relative = 1e-5);

/// Floats are normal with the given spread; 8-bit types cover their whole range.
Tensor random_tensor(Random& random, Shape shape, DType type = DType::Float32, float spread = 1);

}  // namespace octavo::test
