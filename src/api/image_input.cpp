#include "api/image_input.h"

#include <algorithm>

#include "api/model_settings.h"
#include "base/error.h"
#include "base/text.h"
#include "graph/names.h"
#include "graph/qdq.h"
#include "passes/rename.h"
#include "quantize/metadata.h"
#include "tensor/convert.h"

namespace octavo::api {
namespace {

bool is_normalising_step(const std::string& step) {
  return step.starts_with("scale=") || step.starts_with("mean=") || step.starts_with("std=");
}

// "scale=1" does nothing, and a list of steps cannot be empty.
std::string steps_text(std::span<const std::string> steps) {
  return steps.empty() ? "scale=1" : join(std::vector(steps.begin(), steps.end()), ",");
}

// The steps are affine, so black and white tell all about them.
std::pair<Tensor, Tensor> gain_and_offset(const data::Preprocess& steps, int64_t channels) {
  data::Image probe(1, 2, 3);
  std::ranges::fill(probe.pixels.values<uint8_t>().last(3), 255);
  const std::vector<float> levels = to_floats(steps.apply(probe));
  std::vector<float> gain, offset;
  for (int64_t c = 0; c < channels; ++c) {
    gain.push_back((levels[2 * c + 1] - levels[2 * c]) / 255);
    offset.push_back(levels[2 * c]);
  }
  return {make_tensor({channels, 1, 1}, gain), make_tensor({channels, 1, 1}, offset)};
}

}  // namespace

void take_8_bit_images(Graph& model) {
  const Shape shape = model.inputs.size() == 1 ? model.inputs[0].shape.value_or(Shape{}) : Shape{};
  if (shape.size() != 4 || (shape[1] != 1 && shape[1] != 3) || model.inputs[0].type != DType::Float32)
    fail_input(
        "--image-input needs a model whose one input is float32, with 1 or 3 channels as its second axis");
  const auto preprocess = preprocess_for("", {&model});
  if (!preprocess) fail_input("--image-input needs --preprocess, to know how the pixels are normalised");
  const std::vector<std::string> steps = split(preprocess->to_string(), ',');
  const auto first = std::ranges::find_if(steps, is_normalising_step);
  if (!std::all_of(first, steps.end(), is_normalising_step))
    fail_input("--image-input needs scale, mean and std to be the last steps, and they are {}",
               steps_text(steps));

  NameSource names(model);
  Port port = model.inputs[0];
  const auto fresh = [&](const char* suffix) { return names.fresh(port.name + "/" + suffix); };
  const auto constant = [&](const char* suffix, Tensor value) {
    return model.constants.emplace(fresh(suffix), std::move(value)).first->first;
  };
  const std::string planes = fresh("planes"), levels = fresh("levels"), scaled = fresh("scaled"),
                    normalised = fresh("normalised");
  passes::rename_tensors(model, {{port.name, normalised}});
  const auto [gain, offset] =
      gain_and_offset(data::Preprocess::parse_steps(steps_text({first, steps.end()})), shape[1]);
  model.nodes.insert(model.nodes.begin(),
                     {{fresh("Transpose"), "Transpose", {port.name}, {planes}, {{"perm", Shape{0, 3, 1, 2}}}},
                      {fresh("DequantizeLinear"),
                       std::string(kDequantize),
                       {planes, constant("unit", make_scalar(1.0f))},
                       {levels}},
                      {fresh("Mul"), "Mul", {levels, constant("gain", gain)}, {scaled}},
                      {fresh("Add"), "Add", {scaled, constant("offset", offset)}, {normalised}}});

  port.type = DType::UInt8;
  port.shape = Shape{shape[0], shape[2], shape[3], shape[1]};
  if (auto& dimensions = port.dimension_names; dimensions.size() == 4)
    std::ranges::rotate(dimensions.begin() + 1, dimensions.begin() + 2, dimensions.end());
  model.inputs[0] = std::move(port);
  quantization::store_preprocess(model, steps_text({steps.begin(), first}));
}

}  // namespace octavo::api
