#include "ops/resampling.h"

#include "ops/kernel.h"

namespace octavo::ops {
namespace {

enum class Filter { Nearest, Linear, Cubic };
enum class Rounding { HalfDown, HalfUp, Floor, Ceil };
enum class Alignment { HalfPixel, Symmetric, PyTorch, Corners, Asymmetric, TensorFlow };
enum class AspectPolicy { Stretch, NotLarger, NotSmaller };

struct ResizeModes {
  explicit ResizeModes(const Node& node)
      : filter(static_cast<Filter>(choice_of(node, "mode", {"nearest", "linear", "cubic"}))),
        rounding(static_cast<Rounding>(
            choice_of(node, "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}))),
        alignment(
            static_cast<Alignment>(choice_of(node, "coordinate_transformation_mode",
                                             {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
                                              "align_corners", "asymmetric", "tf_half_pixel_for_nn"}))),
        policy(static_cast<AspectPolicy>(
            choice_of(node, "keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"}))) {}

  Filter filter;
  Rounding rounding;
  Alignment alignment;
  AspectPolicy policy;
};

// In FP32, as the frameworks compute it: which way a tie falls picks the nearest pixel.
float source_coordinate(Alignment alignment, const ResizedAxis& axis, int64_t position) {
  const auto at = static_cast<float>(position), input = static_cast<float>(axis.input),
             output = static_cast<float>(axis.output);
  const float centred = (at + 0.5f) / axis.scale - 0.5f;
  switch (alignment) {
    case Alignment::Symmetric:
      return centred + input / 2 * (1 - output / (axis.scale * input));
    case Alignment::PyTorch:
      return axis.output > 1 ? centred : 0;
    case Alignment::Corners:
      return axis.output > 1 ? at * (input - 1) / (output - 1) : 0;
    case Alignment::Asymmetric:
      return at / axis.scale;
    case Alignment::TensorFlow:
      return (at + 0.5f) / axis.scale;
    default:
      return centred;
  }
}

// Keys' cubic convolution kernel.
double cubic_weight(double x, double a) {
  if (x <= 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? a * (((x - 5) * x + 8) * x - 4) : 0;
}

// Opset 11 marks an unused input by leaving it empty.
const TensorType* used_list(InputTypes inputs, size_t index) {
  const TensorType* list = given(inputs, index);
  return list && dimension_product(list->shape) != 0 ? list : nullptr;
}

void apply_scale(ResizedAxis& axis, float scale, float bias) {
  const float length = scale * static_cast<float>(axis.input) + bias;
  if (!(scale > 0 && scale < kMostElements && length < kMostElements))
    fail_input("cannot resize by {}", scale);
  axis.scale = scale;
  axis.output = axis.input == kDynamic ? kDynamic : static_cast<int64_t>(length);
}

void apply_sizes(std::vector<ResizedAxis>& all, const Shape& axes, const Shape& sizes, AspectPolicy policy) {
  std::vector<float> scales;
  bool known = is_static(sizes);
  for (size_t i = 0; i < axes.size(); ++i) {
    ResizedAxis& axis = all[axes[i]];
    if (axis.input == 0 && sizes[i] > 0) fail_input("an empty axis cannot be resized");
    known = known && axis.input != kDynamic;
    axis.scale = axis.input > 0 ? static_cast<float>(sizes[i]) / static_cast<float>(axis.input) : 1;
    if (policy == AspectPolicy::Stretch) axis.output = sizes[i];
    scales.push_back(axis.scale);
  }
  if (policy == AspectPolicy::Stretch || !known) return;
  const float scale = policy == AspectPolicy::NotLarger ? std::ranges::min(scales) : std::ranges::max(scales);
  for (const int64_t axis : axes) apply_scale(all[axis], scale, 0.5f);
}

}  // namespace

std::vector<ResizedAxis> resized_axes(const Node& node, InputTypes inputs) {
  const ResizeModes modes(node);
  const TensorType &x = *inputs[0], *scales = used_list(inputs, 2), *sizes = used_list(inputs, 3);
  const Shape axes = normalise_axes(node.integers("axes", all_axes(x.rank())), x.rank());
  if (!scales && !sizes) fail_input("it needs scales or sizes");
  expect_shape(sizes ? *sizes : *scales, "the list of scales or sizes", {std::ssize(axes)});
  std::vector<ResizedAxis> all;
  for (const int64_t length : x.shape) all.push_back({length, length});
  for (const int64_t axis : axes) all[axis].output = kDynamic;
  if (sizes) {
    if (const auto lengths = known_dimensions(*sizes)) apply_sizes(all, axes, *lengths, modes.policy);
  } else if (scales->value) {
    const std::vector<float> factors = to_floats(scales->value);
    for (size_t i = 0; i < axes.size(); ++i) apply_scale(all[axes[i]], factors[i], 0);
  }
  return all;
}

bool resizes_to_nearest(const Node& node) { return ResizeModes(node).filter == Filter::Nearest; }

std::vector<int64_t> nearest_sources(const Node& node, const ResizedAxis& axis) {
  const ResizeModes modes(node);
  std::vector<int64_t> sources;
  for (int64_t position = 0; position < axis.output; ++position) {
    const float at = source_coordinate(modes.alignment, axis, position);
    const std::array rounded{std::ceil(at - 0.5f), std::floor(at + 0.5f), std::floor(at), std::ceil(at)};
    sources.push_back(std::clamp<int64_t>(static_cast<int64_t>(rounded[static_cast<size_t>(modes.rounding)]),
                                          0, axis.input - 1));
  }
  return sources;
}

std::vector<std::vector<ResizeTap>> interpolation_taps(const Node& node, const ResizedAxis& axis) {
  const ResizeModes modes(node);
  const bool cubic = modes.filter == Filter::Cubic, inside_only = node.integer("exclude_outside", 0) != 0;
  const double a = node.real("cubic_coeff_a", -0.75f);
  // Antialiasing stretches the filter over as many inputs as one output replaces.
  const double shrink = node.integer("antialias", 0) ? std::min(axis.scale, 1.0f) : 1,
               radius = (cubic ? 2 : 1) / shrink;
  std::vector<std::vector<ResizeTap>> all(axis.output);
  for (int64_t position = 0; position < axis.output; ++position) {
    const double centre = source_coordinate(modes.alignment, axis, position);
    double total = 0;
    for (auto at = static_cast<int64_t>(std::floor(centre - radius)) + 1;
         static_cast<double>(at) < centre + radius; ++at) {
      const int64_t source = std::clamp<int64_t>(at, 0, axis.input - 1);
      if (inside_only && source != at) continue;
      const double distance = std::abs(static_cast<double>(at) - centre) * shrink;
      const double weight = cubic ? cubic_weight(distance, a) : 1 - distance;
      all[position].push_back({source, static_cast<float>(weight)});
      total += weight;
    }
    for (ResizeTap& tap : all[position]) tap.weight /= static_cast<float>(total);
  }
  return all;
}

}  // namespace octavo::ops
