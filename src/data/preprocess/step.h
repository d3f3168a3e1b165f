#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "data/codecs/image.h"
#include "data/preprocess/frame.h"
#include "data/preprocess/geometry.h"
#include "data/preprocess/resize.h"

namespace octavo::data {

/// A resize and then a cut, either of which may be left out.
struct Reshaping {
  struct Resize {
    int64_t height, width;
    Filter filter;
  };

  std::optional<Resize> resize;
  std::optional<Window> window;
  double fill = 0;
};

/// One step of preprocessing.
class Step {
 public:
  virtual ~Step() = default;
  /// Leaves the pixels of `image` as they are.
  virtual Image apply(const Image& image) const = 0;
  /// Does to a frame what apply() does to an image.
  virtual void move(Frame& /*frame*/) const {}
  /// Whether each value of the result follows from one value of the same pixel, wherever that lies.
  virtual bool maps_levels() const { return false; }
  /// What it does to an image of that size, if all that it does is to move pixels.
  virtual std::optional<Reshaping> reshaping(int64_t /*height*/, int64_t /*width*/) const {
    return std::nullopt;
  }
  /// What follows "name=" in canonical form; empty for a step without arguments.
  virtual std::string arguments() const { return {}; }
  virtual std::string_view name() const = 0;
};

/// What stands between the colons after "name=".
using StepArguments = std::span<const std::string>;
using StepPointer = std::shared_ptr<const Step>;

StepPointer parse_resize_step(StepArguments arguments);
StepPointer parse_crop_step(StepArguments arguments);
StepPointer parse_letterbox_step(StepArguments arguments);
StepPointer parse_pad_step(StepArguments arguments);
StepPointer parse_scale_step(StepArguments arguments);
StepPointer parse_mean_step(StepArguments arguments);
StepPointer parse_std_step(StepArguments arguments);
StepPointer parse_bgr_step(StepArguments arguments);
StepPointer parse_gray_step(StepArguments arguments);

/// The steps that a Hugging Face preprocessor_config.json or a timm config.json describes.
std::string steps_of_config(std::string_view json);

}  // namespace octavo::data
