#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "compare/output_meter.h"
#include "compare/overlay.h"
#include "compare/task_meter.h"
#include "data/geometry.h"
#include "data/resize.h"
#include "tensor/convert.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace octavo::comparison {
namespace {

// The values that stand for black and white.
struct PixelRange {
  // Models overshoot their range a little, and the usual ones lie far apart.
  static PixelRange of(const Tensor& picture) {
    const auto [least, most] = std::ranges::minmax(to_floats(picture));
    if (!is_float(picture.type()) || most >= 4) return {0, 255};
    return {least < -0.5f ? -1.0f : 0.0f, 1};
  }

  float clip(float value) const { return std::clamp(value, black, white); }

  float black, white;
};

// The size at which a target's pixels are as large as the output's.
int64_t matching_size(const data::FrameAxis& axis, int64_t output) {
  return std::llround(static_cast<double>(axis.source * output) * axis.scale /
                      static_cast<double>(axis.extent));
}

data::Image fit_target(const data::Image& target, const data::Frame& frame, const Tensor& planes) {
  const int64_t height = matching_size(frame.rows, planes.dim(1)),
                width = matching_size(frame.columns, planes.dim(2));
  // Shrinking by a whole factor drops the last few rows and columns.
  const auto fits = [](int64_t size, int64_t wanted, const data::FrameAxis& axis) {
    return size >= wanted && (size - wanted) * axis.source < wanted;
  };
  if (fits(target.height(), height, frame.rows) && fits(target.width(), width, frame.columns))
    return data::cut(target, {0, 0, height, width}, 0);
  if (frame.rows.scale == 1 && frame.columns.scale == 1)
    fail_input("is {}x{}, but the model makes {}x{} of its sample", target.height(), target.width(), height,
               width);
  return data::resize(target, height, width, data::Filter::Bicubic);
}

// In the output's channels and units.
Tensor target_planes(const data::Image& target, const data::Frame& frame, int64_t channels,
                     PixelRange range) {
  if (channels != 1 && channels != 3) fail_input("is an image, but the output has {} channels", channels);
  const char* steps = channels == 1 ? "gray" : frame.is_bgr ? "bgr" : "scale=1";
  Tensor planes = data::Preprocess::parse_steps(steps).apply(target);
  for (float& value : planes.values<float>()) value = range.black + value * (range.white - range.black) / 255;
  return planes;
}

double psnr_of(const Tensor& planes, const Tensor& truth, const data::Frame& frame, PixelRange range) {
  const std::vector<int64_t> rows = overlay(frame.rows, truth.dim(1), planes.dim(1));
  const std::vector<int64_t> columns = overlay(frame.columns, truth.dim(2), planes.dim(2));
  const float *own = planes.values<float>().data(), *wanted = truth.values<float>().data();
  double squares = 0, count = 0;
  for (int64_t channel = 0; channel < truth.dim(0); ++channel) {
    for (const int64_t row : rows) {
      for (const int64_t column : columns) {
        const float target = range.clip(*wanted++);
        if (row < 0 || column < 0) continue;
        const double error =
            range.clip(own[(channel * planes.dim(1) + row) * planes.dim(2) + column]) - target;
        squares += error * error;
        ++count;
      }
    }
  }
  return decibels(std::pow(range.white - range.black, 2) * count, squares);
}

class PsnrMeter final : public TaskMeter {
 public:
  void add(const ScoredSample& sample) override {
    const SampleOutput& output = sample.first_output(is_pixel_map, "an output that is an image");
    if (samples_++ == 0) range_ = PixelRange::of(output.trusted());
    output_ = output.name;
    const Tensor planes = as_planes(output.actual, sample.channels_last);
    const Tensor reference = output.expected ? as_planes(output.expected, sample.channels_last) : Tensor();
    const auto target = sample.dataset.target(sample.index);
    labelled_ = target.has_value();
    if (!target && !reference) fail_input("it needs target images as --labels, or --reference");
    const data::Frame frame = target && !target->array ? sample.frame : whole_frame();
    const Tensor truth = target ? read_truth(*target, sample, planes) : reference;
    sum_ += psnr_of(planes, truth, frame, range_);
    if (target && reference)
      reference_sum_ = reference_sum_.value_or(0) + psnr_of(reference, truth, frame, range_);
  }

  TaskScore score() const override {
    TaskScore score{.output = output_, .labelled = labelled_, .value = sum_ / samples_};
    if (reference_sum_) score.reference = *reference_sum_ / samples_;
    return score;
  }

 private:
  Tensor read_truth(const data::TargetFile& target, const ScoredSample& sample, const Tensor& planes) const {
    if (!target.array) {
      const data::Image image = data::read_image(target.name);
      return with_context(target.name, [&] {
        return target_planes(fit_target(image, sample.frame, planes), sample.frame, planes.dim(0), range_);
      });
    }
    return with_context(target.name, [&] {
      Tensor truth = as_planes(target.array, sample.channels_last);
      if (truth.shape() != planes.shape())
        fail_input("is {}, but the output is {}", format_shape(truth.shape()), format_shape(planes.shape()));
      if (PixelRange::of(truth).white > range_.white) fail_input("is in 0..255, but the output goes up to 1");
      return truth;
    });
  }

  std::string output_;
  bool labelled_ = false;
  PixelRange range_{};
  double samples_ = 0, sum_ = 0;
  std::optional<double> reference_sum_;
};

}  // namespace

std::unique_ptr<TaskMeter> make_psnr_meter() { return std::make_unique<PsnrMeter>(); }

}  // namespace octavo::comparison
