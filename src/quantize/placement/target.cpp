#include "quantize/placement/target.h"

#include <vector>

#include "base/error.h"
#include "base/text.h"

namespace octavo::quantization {
namespace {

// The major, minor and patch numbers, as many as are given; none if the name is not a release's.
std::vector<int64_t> release_numbers(std::string_view name) {
  constexpr std::string_view kPrefix = "tensorrt:";
  if (!name.starts_with(kPrefix)) return {};
  std::vector<int64_t> numbers;
  for (const std::string& part : split(name.substr(kPrefix.size()), '.')) {
    const int64_t number = parse_integer(part).value_or(-1);
    if (number < 0 || number > 99 || numbers.size() == 3) return {};
    numbers.push_back(number);
  }
  return numbers;
}

}  // namespace

Target Target::parse(std::string_view name) {
  Target target{std::string(name)};
  const std::vector<int64_t> release = release_numbers(name);
  const auto number = [&](size_t i, int64_t fallback) { return i < release.size() ? release[i] : fallback; };
  if (name == "native") {
    target.rules = Rules::None;
    target.allows_zero_points = target.gathers_bytes = true;
  } else if (name == "onnxruntime") {
    target.rules = Rules::OnnxRuntime;
    target.allows_zero_points = target.gathers_bytes = true;
    target.needs_quantized_results = target.adds_pairs_in_16_bits = true;
    target.has_own_prices = true;
  } else if (name == "tensorrt") {
    target.newest_opset = 20;
  } else if (number(0, 0) == 8 && number(1, 0) == 6) {
    target.needs_float_weights = true;
    target.newest_opset = target.last_opset = 17;
    target.cache_version = fmt::format("86{:02}", number(2, 1));
  } else if (number(0, 0) == 10) {
    // 10.0 reads up to opset 20, and 10.15 up to 24. Both 8.6 and 10.0 came out with a patch number of 1.
    const int64_t minor = number(1, 0);
    target.newest_opset = minor < 15 ? 20 : 24;
    target.last_opset = release.size() > 1 && minor == 0 ? 20 : minor <= 15 ? 24 : 0;
    target.cache_version = fmt::format("10{:02}{:02}", minor, number(2, minor == 0));
  } else if (number(0, 0) == 11) {
    target.is_strongly_typed = true;
  } else {
    fail_input(
        "'{}' is not a target; use tensorrt, tensorrt:8.6, tensorrt:10, tensorrt:11, one release such as "
        "tensorrt:10.3.0, onnxruntime, or native",
        name);
  }
  return target;
}

}  // namespace octavo::quantization
