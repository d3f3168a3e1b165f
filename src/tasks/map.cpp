#include <algorithm>

#include "base/error.h"
#include "tasks/average_precision.h"
#include "tasks/kept_detections.h"
#include "tasks/overlay.h"

namespace octavo::tasks {
namespace {

// From the pixels of the model's input to those that the labels are in.
data::Box in_source(const data::Box& box, const data::Frame& frame, const data::ImageObjects& image) {
  const auto back = [](double position, const data::FrameAxis& axis, int64_t labelled) {
    const double stretch =
        labelled > 0 ? static_cast<double>(labelled) / static_cast<double>(axis.source) : 1;
    return source_position(axis, position) * stretch;
  };
  return {back(box.left, frame.columns, image.width), back(box.top, frame.rows, image.height),
          back(box.right, frame.columns, image.width), back(box.bottom, frame.rows, image.height)};
}

class MapMeter final : public TaskMeter {
 public:
  bool needs_same_shape() const override { return false; }

  void add(const ScoredSample& sample) override {
    if (!layout_.decode) {
      layout_ = DetectionLayout::of(sample);
      output_ = sample.outputs[layout_.outputs[0]].name;
      categories_ = sample.dataset.categories();
    }
    const data::ImageObjects* image = sample.dataset.objects(sample.index);
    labelled_ = image != nullptr;
    has_reference_ = bool(sample.outputs[0].expected);
    if (!labelled_ && !has_reference_)
      fail_input("it needs COCO's JSON or YOLO's text files as --labels, or --reference");

    std::vector<Detection> found = layout_.read(sample, &SampleOutput::actual), expected;
    if (has_reference_) expected = layout_.read(sample, &SampleOutput::expected);
    std::vector<data::LabelledObject> truth;
    for (const Detection& one : expected) {
      if (one.score > kConfidentScore) truth.push_back({one.box, one.category});
    }
    count_kept_detections(found, expected, kept_);
    if (image) {
      truth = image->objects;
      for (auto* detections : {&found, &expected}) {
        for (Detection& one : *detections)
          one = {in_source(one.box, sample.frame, *image), layout_.category_id(one.category, categories_),
                 one.score};
      }
    }
    own_.add(found, truth);
    reference_.add(expected, truth);
  }

  TaskScore score() const override {
    if (!own_.has_objects())
      fail_input("{}", labelled_ ? "the labels put no object in these samples"
                                 : "the reference scores no detection above 0.5 in these samples; check that "
                                   "--preprocess is what it was trained with");
    TaskScore score{.output = output_,
                    .labelled = labelled_,
                    .value = own_.mean(AveragePrecision::kThresholds),
                    .map50 = own_.mean(1)};
    if (has_reference_) score.reference = reference_.mean(AveragePrecision::kThresholds);
    if (kept_.whole() > 0) score.detections_kept = 100 * kept_.part() / kept_.whole();
    return score;
  }

 private:
  DetectionLayout layout_;
  std::string output_;
  std::vector<int64_t> categories_;
  bool labelled_ = false, has_reference_ = false;
  AveragePrecision own_, reference_;
  RatioMeter kept_;
};

}  // namespace

std::unique_ptr<TaskMeter> make_map_meter() { return std::make_unique<MapMeter>(); }

}  // namespace octavo::tasks
