#include <cmath>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "data/preprocess/step.h"
#include "tensor/dtype.h"

namespace octavo::data {
namespace {

double parse_operand(std::string_view text, bool may_be_zero) {
  const std::optional<double> value = parse_number(text);
  if (!value || !std::isfinite(static_cast<float>(*value))) fail_input("'{}' is not a finite number", text);
  if (!may_be_zero && static_cast<float>(*value) == 0) fail_input("'{}' must not be zero", text);
  return *value;
}

// operation(pixel, operand) in float32, as NumPy would do it, with one operand or one for each channel.
template <class Operation>
Image map_values(const Image& image, std::span<const double> operands, Operation operation) {
  if (operands.size() > 1 && image.channels() == 1) fail_input("three values cannot apply to a grey image");
  std::vector<float> row(image.width() * image.channels());
  for (size_t i = 0; i < row.size(); ++i) row[i] = static_cast<float>(operands[i % operands.size()]);

  Image result(image.height(), image.width(), image.channels(), DType::Float32);
  const std::span<float> out = result.pixels.values<float>();
  dispatch<uint8_t, float>(image.pixels.type(), [&]<class T>(T) {
    const T* in = image.pixels.values<T>().data();
    for (size_t start = 0; start < out.size(); start += row.size()) {
      for (size_t i = 0; i < row.size(); ++i) out[start + i] = operation(in[start + i], row[i]);
    }
  });
  return result;
}

// A fraction stays one, because x / 255 and x * (1 / 255) differ in the last bit.
class ScaleStep final : public Step {
 public:
  explicit ScaleStep(std::string_view text) {
    const size_t slash = text.find('/');
    numerator_ = parse_operand(text.substr(0, slash), false);
    if (slash != std::string_view::npos) denominator_ = parse_operand(text.substr(slash + 1), false);
  }

  Image apply(const Image& image) const override {
    const auto denominator = static_cast<float>(denominator_);
    return map_values(image, {&numerator_, 1},
                      [=](float x, float factor) { return x * factor / denominator; });
  }
  bool maps_levels() const override { return true; }
  std::string_view name() const override { return "scale"; }
  std::string arguments() const override {
    return denominator_ == 1 ? fmt::format("{}", numerator_) : fmt::format("{}/{}", numerator_, denominator_);
  }

 private:
  double numerator_;
  double denominator_ = 1;
};

// Subtracts a mean, or divides by a standard deviation.
class NormaliseStep final : public Step {
 public:
  NormaliseStep(StepArguments arguments, bool divides) : divides_(divides) {
    if (arguments.size() == 2) fail_input("give one value, or one for each of three channels");
    for (const std::string& text : arguments) values_.push_back(parse_operand(text, !divides));
  }

  Image apply(const Image& image) const override {
    if (divides_) return map_values(image, values_, [](float x, float spread) { return x / spread; });
    return map_values(image, values_, [](float x, float mean) { return x - mean; });
  }
  bool maps_levels() const override { return true; }
  std::string_view name() const override { return divides_ ? "std" : "mean"; }
  std::string arguments() const override {
    if (values_.size() == 1) return fmt::format("{}", values_[0]);
    return fmt::format("{}:{}:{}", values_[0], values_[1], values_[2]);
  }

 private:
  std::vector<double> values_;
  bool divides_;
};

class BgrStep final : public Step {
 public:
  Image apply(const Image& image) const override {
    if (image.channels() == 1) return image;
    Image result = image;
    result.pixels = image.pixels.clone();
    dispatch<uint8_t, float>(image.pixels.type(), [&]<class T>(T) {
      const std::span<T> values = result.pixels.values<T>();
      for (size_t i = 0; i < values.size(); i += 3) std::swap(values[i], values[i + 2]);
    });
    return result;
  }
  void move(Frame& frame) const override { frame.is_bgr = !frame.is_bgr; }
  bool maps_levels() const override { return true; }
  std::string_view name() const override { return "bgr"; }
};

class GrayStep final : public Step {
 public:
  Image apply(const Image& image) const override {
    if (image.channels() == 1) return image;
    Image result(image.height(), image.width(), 1, image.pixels.type());
    dispatch<uint8_t, float>(image.pixels.type(), [&]<class T>(T) {
      const T* rgb = image.pixels.values<T>().data();
      for (T& grey : result.pixels.values<T>()) {
        // The luma of ITU-R BT.601 in 16-bit fixed point, as in Pillow's convert("L").
        constexpr int kHalf = std::is_integral_v<T> ? 0x8000 : 0;
        grey = static_cast<T>((19595 * rgb[0] + 38470 * rgb[1] + 7471 * rgb[2] + kHalf) / 0x10000);
        rgb += 3;
      }
    });
    return result;
  }
  std::string_view name() const override { return "gray"; }
};

}  // namespace

StepPointer parse_scale_step(StepArguments arguments) { return std::make_shared<ScaleStep>(arguments[0]); }
StepPointer parse_mean_step(StepArguments arguments) {
  return std::make_shared<NormaliseStep>(arguments, false);
}
StepPointer parse_std_step(StepArguments arguments) {
  return std::make_shared<NormaliseStep>(arguments, true);
}
StepPointer parse_bgr_step(StepArguments /*arguments*/) { return std::make_shared<BgrStep>(); }
StepPointer parse_gray_step(StepArguments /*arguments*/) { return std::make_shared<GrayStep>(); }

}  // namespace octavo::data
