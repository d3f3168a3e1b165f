#include "data/preprocess/preprocess.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/text.h"
#include "data/preprocess/geometry.h"
#include "data/preprocess/remapping.h"
#include "data/preprocess/step.h"
#include "data/text_file.h"
#include "tensor/convert.h"

namespace octavo::data {
namespace {

constexpr size_t kMostSteps = 64;

struct StepSyntax {
  std::string_view name;
  size_t fewest_arguments, most_arguments;
  StepPointer (*parse)(StepArguments);
  std::string_view example;
};

constexpr std::array<StepSyntax, 9> kStepSyntax{{
    {"resize", 1, 4, parse_resize_step, "resize=256:bicubic or resize=480x640"},
    {"crop", 1, 2, parse_crop_step, "crop=224"},
    {"letterbox", 2, 5, parse_letterbox_step, "letterbox=640x640:114:center"},
    {"pad", 1, 2, parse_pad_step, "pad=32"},
    {"scale", 1, 1, parse_scale_step, "scale=1/255"},
    {"mean", 1, 3, parse_mean_step, "mean=0.485:0.456:0.406"},
    {"std", 1, 3, parse_std_step, "std=0.229:0.224:0.225"},
    {"bgr", 0, 0, parse_bgr_step, "bgr"},
    {"gray", 0, 0, parse_gray_step, "gray"},
}};

constexpr std::array<std::pair<std::string_view, std::string_view>, 3> kPresets{{
    {"imagenet", "resize=256,crop=224,scale=1/255,mean=0.485:0.456:0.406,std=0.229:0.224:0.225"},
    {"inception", "resize=342,crop=299,scale=1/255,mean=0.5,std=0.5"},
    {"clip",
     "resize=224:bicubic,crop=224,scale=1/255,mean=0.48145466:0.4578275:0.40821073,"
     "std=0.26862954:0.26130258:0.27577711"},
}};

// These take a size, as in yolo=1280.
constexpr std::array<std::pair<std::string_view, std::string_view>, 2> kLetterboxPresets{{
    {"yolo", "114:center:opencv,scale=1/255"},
    {"yolox", "114:topleft:opencv:floor,bgr"},
}};

StepPointer parse_step(std::string_view text) {
  const size_t equals = text.find('=');
  std::vector<std::string> arguments;
  if (equals != std::string_view::npos) {
    for (const std::string& part : split(text.substr(equals + 1), ':')) arguments.emplace_back(trim(part));
  }
  std::vector<std::string> names;
  for (const StepSyntax& syntax : kStepSyntax) {
    names.emplace_back(syntax.name);
    if (syntax.name != trim(text.substr(0, equals))) continue;
    if (arguments.size() < syntax.fewest_arguments || arguments.size() > syntax.most_arguments) {
      fail_input("write it as in {}", syntax.example);
    }
    return syntax.parse(arguments);
  }
  fail_input(
      "is none of {}. Separate steps with commas and values with colons, or give a preset such as "
      "imagenet, or a config's .json file",
      join(names, ", "));
}

// Steps that all map levels, with the change of type and layout, as one pass over an RGB image of bytes.
Tensor planes_by_table(const Image& image, std::span<const StepPointer> steps) {
  Image ramp = grey_ramp();
  Frame colours;
  for (const StepPointer& step : steps) {
    ramp = step->apply(ramp);
    step->move(colours);
  }
  const std::vector<float> values = to_floats(ramp.pixels);
  Tensor planes(DType::Float32, {3, image.height(), image.width()});
  const int64_t pixels = image.height() * image.width();
  float* out = planes.values<float>().data();
  for (int channel = 0; channel < 3; ++channel) {
    const uint8_t* in = image.pixels.values<uint8_t>().data() + (colours.is_bgr ? 2 - channel : channel);
    for (int64_t i = 0; i < pixels; ++i) *out++ = values[in[3 * i] * 3 + channel];
  }
  return planes;
}

}  // namespace

Preprocess Preprocess::parse(std::string_view text) {
  const std::string lower = to_lower(trim(text));
  for (const auto& [name, steps] : kPresets) {
    if (lower == name) return parse_steps(steps);
  }
  const size_t equals = lower.find('=');
  for (const auto& [name, rest] : kLetterboxPresets) {
    if (lower.substr(0, equals) != name) continue;
    const std::string size = equals == std::string::npos ? "640" : lower.substr(equals + 1);
    if (size.find_first_of(",:") != std::string::npos)
      fail_input("the preset {} takes only a size, as in {}=416", name, name);
    return parse_steps(fmt::format("letterbox={}:{}", size, rest));
  }
  // A slash before any "=" cannot be the one in scale=1/255.
  if (!lower.ends_with(".json") && lower.find('/') >= equals) return parse_steps(text);
  const std::string path(text);
  const std::string json = read_text(path);
  return with_context(path, [&] { return parse_steps(steps_of_config(json)); });
}

Preprocess Preprocess::parse_steps(std::string_view text) {
  if (trim(text).empty()) fail_input("the preprocessing is empty; scale=1 leaves an image as it is");
  const std::vector<std::string> parts = split(to_lower(text), ',');
  if (parts.size() > kMostSteps) fail_input("the preprocessing has more than {} steps", kMostSteps);
  Preprocess result;
  for (const std::string& part : parts) {
    with_context(fmt::format("preprocessing step '{}'", trim(part)),
                 [&] { result.steps_.push_back(parse_step(part)); });
  }
  return result;
}

std::string Preprocess::to_string() const {
  std::vector<std::string> parts;
  for (const StepPointer& step : steps_) {
    const std::string arguments = step->arguments();
    parts.push_back(fmt::format("{}{}{}", step->name(), arguments.empty() ? "" : "=", arguments));
  }
  return join(parts, ",");
}

Frame Preprocess::frame_of(int64_t height, int64_t width) const {
  Frame frame{{height, height}, {width, width}};
  for (const StepPointer& step : steps_) step->move(frame);
  return frame;
}

Tensor Preprocess::apply(const Image& image) const {
  Image result = to_rgb(image);
  for (std::span<const StepPointer> rest = steps_;; rest = rest.subspan(1)) {
    if (result.pixels.type() == DType::UInt8 && result.channels() == 3 &&
        std::ranges::all_of(rest, &Step::maps_levels))
      return planes_by_table(result, rest);
    if (rest.empty()) return transpose(cast(result.pixels, DType::Float32), Shape{2, 0, 1});
    result = with_context(rest[0]->name(), [&] { return rest[0]->apply(result); });
  }
}

std::optional<Remapping> Preprocess::remapping(int64_t height, int64_t width) const {
  return Remapping::of(steps_, height, width);
}

}  // namespace octavo::data
