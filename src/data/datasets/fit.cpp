#include "data/datasets/fit.h"

#include <algorithm>
#include <cmath>

#include "tensor/convert.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace octavo::data {
namespace {

bool fits_port(const Shape& shape, const Port& port) {
  if (!port.shape) return true;
  if (shape.size() != port.shape->size()) return false;
  for (size_t axis = 1; axis < shape.size(); ++axis) {
    if ((*port.shape)[axis] != kDynamic && (*port.shape)[axis] != shape[axis]) return false;
  }
  return true;
}

bool counts_channels(int64_t extent) { return extent == 1 || extent == 3; }

// How a port takes images; kDynamic for what it leaves open.
struct ImageLayout {
  explicit ImageLayout(const Port& port) {
    if (!port.shape) return;
    const Shape shape = takes_lone_picture(port) ? with_batch_axis(*port.shape) : *port.shape;
    if (shape.size() != 4) {
      fail_input(
          "images need an input of four axes, or of three with 1 or 3 channels first or last, but '{}' is "
          "{}; give .npy arrays",
          port.name, format_shape(shape));
    }
    channels_last = !counts_channels(shape[1]) && counts_channels(shape[3]);
    channels = shape[channels_last ? 3 : 1];
    height = shape[channels_last ? 1 : 2];
    width = shape[channels_last ? 2 : 3];
  }

  bool channels_last = false;
  int64_t channels = kDynamic, height = kDynamic, width = kDynamic;
};

std::string suggest_steps(const Port& port) {
  const ImageLayout layout(port);
  std::string steps = layout.channels == 1 ? "gray," : "";
  if (layout.height != kDynamic && layout.width != kDynamic) {
    steps += fmt::format("resize={}x{},", layout.height, layout.width);
  }
  if (!is_float(port.type)) return steps + "scale=1";
  return steps +
         (layout.channels == 1 ? "scale=1/255" : "scale=1/255,mean=0.485:0.456:0.406,std=0.229:0.224:0.225");
}

bool has_equal_planes(const Tensor& planes) {
  return planes.dim(0) == 3 && identical(planes.slice(0, 2), planes.slice(1, 3));
}

}  // namespace

void check_shape(const Shape& shape, const Port& port) {
  if (fits_port(shape, port)) return;
  std::string_view hint;
  if (shape.size() == 4 && fits_port({shape[0], shape[3], shape[1], shape[2]}, port)) {
    hint = "; its channels come last, so save array.transpose(0, 3, 1, 2)";
  } else if (shape.size() == 4 && fits_port({shape[0], shape[2], shape[3], shape[1]}, port)) {
    hint = "; its channels come first, so save array.transpose(0, 2, 3, 1)";
  }
  fail_input("has the shape {}, but input '{}' takes {}{}", format_shape(shape), port.name,
             format_shape(*port.shape), hint);
}

bool is_one_call(const Shape& shape, const Port& port) {
  return fits_port(shape, port) &&
         (!port.shape || shape.empty() || port.shape->front() == kDynamic || port.shape->front() == shape[0]);
}

bool takes_lone_picture(const Port& port) {
  return port.shape && port.shape->size() == 3 &&
         (counts_channels(port.shape->front()) || counts_channels(port.shape->back()));
}

bool lacks_batch_axis(const Shape& shape, const Port& port) {
  return port.shape && shape.size() + 1 == port.shape->size() && fits_port(with_batch_axis(shape), port);
}

Shape with_batch_axis(Shape shape) {
  shape.insert(shape.begin(), 1);
  return shape;
}

Tensor cast_for_port(const Tensor& tensor, const Port& port) {
  Tensor result = cast(tensor, port.type);
  if (is_float(port.type) || tensor.type() == port.type) return result;
  const Tensor before = cast(tensor, DType::Float64), after = cast(result, DType::Float64);
  const std::span<const double> values = before.values<double>();
  const auto changed = std::ranges::mismatch(values, after.values<double>()).in1;
  if (changed != values.end()) {
    fail_input("holds {}, which the {} input '{}' cannot take", *changed, name_of(port.type), port.name);
  }
  return result;
}

void check_finite(const Tensor& tensor, const Port& port) {
  if (!is_float(tensor.type())) return;
  const Tensor floats = cast(tensor, DType::Float32);
  for (const float value : floats.values<float>()) {
    if (std::isfinite(value)) continue;
    fail_input("holds {} for the {} input '{}'", std::isnan(value) ? "NaN" : "an infinite or too large value",
               name_of(port.type), port.name);
  }
}

const Preprocess& require_preprocess(const std::optional<Preprocess>& preprocess, const Port& port) {
  if (preprocess) return *preprocess;
  fail_input(
      "images need the preprocessing that the model was trained with. Give its timm or Hugging Face "
      "config, a preset (--preprocess imagenet), or steps such as\n  --preprocess {}",
      suggest_steps(port));
}

Tensor image_for_port(const Image& image, const Preprocess& preprocess, const Port& port) {
  const ImageLayout layout(port);
  Tensor planes = preprocess.apply(image);
  if (layout.channels == 1 && has_equal_planes(planes)) planes = planes.slice(0, 1);
  if (layout.channels == 3 && planes.dim(0) == 1) planes = concatenate(std::vector(3, planes));
  if (layout.channels_last) planes = transpose(planes, Shape{1, 2, 0});
  const bool is_lone = takes_lone_picture(port);
  const Shape shape = is_lone ? planes.shape() : with_batch_axis(planes.shape());
  if (is_lone ? !is_one_call(shape, port) : !fits_port(shape, port)) {
    const bool lacks_gray = layout.channels == 1 && planes.dim(layout.channels_last ? 2 : 0) != 1;
    const char* hint =
        lacks_gray ? "; the step gray leaves one channel" : "; the steps resize and crop set the size";
    fail_input("is {} after --preprocess {}, but input '{}' takes {}{}", format_shape(shape),
               preprocess.to_string(), port.name, format_shape(*port.shape), hint);
  }
  return cast_for_port(planes.reshaped(shape), port);
}

std::optional<std::pair<Remapping, Shape>> remapping_for_port(int64_t height, int64_t width,
                                                              const Preprocess& preprocess,
                                                              const Port& port) try {
  std::optional<Remapping> remapping = preprocess.remapping(height, width);
  if (!remapping || size_of(port.type) > sizeof(int32_t)) return std::nullopt;
  Remap& remap = remapping->remap;
  remap.channels_last = ImageLayout(port).channels_last;
  Shape shape =
      remap.channels_last ? Shape{remap.height, remap.width, 3} : Shape{3, remap.height, remap.width};
  const bool is_lone = takes_lone_picture(port);
  if (!is_lone) shape = with_batch_axis(shape);
  if (is_lone ? !is_one_call(shape, port) : !fits_port(shape, port)) return std::nullopt;
  remapping->set_values(cast_for_port(remapping->levels, port));
  return std::pair(std::move(*remapping), std::move(shape));
} catch (const Error& error) {
  if (error.kind() != Error::Kind::BadInput) throw;
  return std::nullopt;
}

}  // namespace octavo::data
