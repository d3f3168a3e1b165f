#include "support/checks.h"

#include <cmath>

#include "tensor/convert.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace octavo::test {

using ::testing::AssertionFailure;
using ::testing::AssertionResult;
using ::testing::AssertionSuccess;

AssertionResult refuses(const std::function<void()>& body, std::initializer_list<std::string_view> words) {
  try {
    body();
  } catch (const Error& error) {
    const std::string_view message = error.what();
    if (error.kind() != Error::Kind::BadInput)
      return AssertionFailure() << "not a BadInput error: " << message;
    for (const std::string_view word : words) {
      if (message.find(word) == std::string_view::npos)
        return AssertionFailure() << "'" << word << "' is not in: " << message;
    }
    return AssertionSuccess();
  }
  return AssertionFailure() << "nothing was thrown";
}

AssertionResult close(const Tensor& actual, const Tensor& expected, double absolute, double relative) {
  if (actual.shape() != expected.shape() || actual.type() != expected.type()) {
    return AssertionFailure() << "got " << name_of(actual.type()) << " " << format_shape(actual.shape())
                              << ", expected " << name_of(expected.type()) << " "
                              << format_shape(expected.shape());
  }
  const Tensor wide_actual = cast(actual, DType::Float64), wide_expected = cast(expected, DType::Float64);
  const auto a = wide_actual.values<double>(), e = wide_expected.values<double>();
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i] == e[i] || (std::isnan(a[i]) && std::isnan(e[i]))) continue;
    if (!std::isfinite(e[i]) || !(std::fabs(a[i] - e[i]) <= absolute + relative * std::fabs(e[i]))) {
      return AssertionFailure() << "element " << i << " of " << format_shape(actual.shape()) << " is " << a[i]
                                << ", expected " << e[i];
    }
  }
  return AssertionSuccess();
}

Tensor random_tensor(Random& random, Shape shape, DType type, float spread) {
  Tensor tensor(is_8_bit(type) ? type : DType::Float32, std::move(shape));
  if (is_8_bit(type)) {
    for (std::byte& value : tensor.bytes()) value = static_cast<std::byte>(random.bits());
  } else {
    for (float& value : tensor.values<float>()) value = static_cast<float>(random.normal()) * spread;
  }
  return cast(tensor, type);
}

}  // namespace octavo::test
