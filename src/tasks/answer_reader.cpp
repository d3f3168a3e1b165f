#include "tasks/answer_reader.h"

#include <algorithm>

#include "base/error.h"
#include "tasks/classes.h"
#include "tasks/overlay.h"
#include "tensor/convert.h"
#include "tensor/dtype.h"

namespace octavo::tasks {
namespace {

// One or three planes are as likely a picture, and hundreds are features.
bool looks_like_class_map(const SampleOutput& output) {
  constexpr int64_t kMostLikelyClasses = 255;
  const Tensor& map = output.actual;
  if (!is_pixel_map(map)) return false;
  const int64_t planes = map.rank() == 3 ? 1 : map.dim(output.channels_last ? 3 : 1);
  if (!is_float(map.type())) return planes == 1;
  return planes != 1 && planes != 3 && planes <= kMostLikelyClasses;
}

}  // namespace

AnswerReader::AnswerReader(const ScoredSample& first, const PredictOptions& options)
    : names_(options.class_names.empty() ? first.notes->class_names : options.class_names),
      filter_(DetectionFilter::of(options.thresholds)) {
  for (const auto& [task, learn] : {std::pair{Task::Boxes, &AnswerReader::learn_boxes},
                                    {Task::Classes, &AnswerReader::learn_classes},
                                    {Task::Mask, &AnswerReader::learn_mask}}) {
    if ((options.task != Task::Auto && options.task != task) || !(this->*learn)(first, options.task == task))
      continue;
    task_ = task;
    break;
  }
  if (classes_ == 0 || names_.empty() || classes_ == std::ssize(names_)) return;
  if (!options.class_names.empty())
    fail_input("there are {} class names, but the model has {} classes", names_.size(), classes_);
  names_.clear();
}

bool AnswerReader::learn_boxes(const ScoredSample& first, bool is_asked) {
  detections_ = is_asked ? with_context("reading boxes", [&] { return DetectionLayout::of(first); })
                         : DetectionLayout::find(first);
  if (detections_) classes_ = detections_->classes;
  return detections_.has_value();
}

bool AnswerReader::learn_classes(const ScoredSample& first, bool is_asked) {
  const auto classes_of = [](const SampleOutput& output) {
    return output.actual.rank() > 0 && output.actual.dim(0) == 1 ? class_count(output.actual) : 0;
  };
  // Of several heads, the one that the names are for.
  auto found =
      names_.empty() ? first.outputs.end() : std::ranges::find(first.outputs, std::ssize(names_), classes_of);
  if (found == first.outputs.end()) found = std::ranges::find_if(first.outputs, classes_of);
  if (found == first.outputs.end()) {
    if (is_asked)
      fail_input("classes and embeddings need an output with a row of numbers for each picture, but {}",
                 first.describe_outputs());
    return false;
  }
  output_ = found - first.outputs.begin();
  classes_ = classes_of(*found);
  return true;
}

bool AnswerReader::learn_mask(const ScoredSample& first, bool is_asked) {
  auto found = std::ranges::find_if(first.outputs, looks_like_class_map);
  if (found == first.outputs.end() && is_asked)
    found = std::ranges::find_if(first.outputs, is_pixel_map, &SampleOutput::actual);
  if (found == first.outputs.end()) {
    if (is_asked)
      fail_input("a mask needs class scores or indices for each pixel, but {}", first.describe_outputs());
    return false;
  }
  output_ = found - first.outputs.begin();
  classes_ = class_map_.emplace(*found).classes();
  return true;
}

std::vector<DetectedObject> AnswerReader::named(std::vector<DetectedObject> objects) const {
  for (DetectedObject& object : objects) {
    if (object.class_index >= 0 && object.class_index < std::ssize(names_))
      object.class_name = names_[object.class_index];
  }
  return objects;
}

void AnswerReader::read(const KeptRows& kept, const data::Frame& frame, Prediction& answer) const {
  answer.objects = named(objects_in(kept, frame, detections().extras, filter_.clips));
  answer.task = task_;
}

void AnswerReader::read(const ScoredSample& sample, Prediction& answer) const {
  if (task_ == Task::Boxes) {
    answer.objects = named(objects_in(sample, detections(), filter_));
  } else if (task_ == Task::Mask) {
    answer.mask = class_map_.value().read(sample.outputs[output_].actual).over_source(sample.frame);
  } else {
    if (task_ == Task::Classes) {
      const std::vector<float> scores = to_floats(sample.outputs[output_].actual);
      if (std::ssize(scores) != classes_)
        fail_input("it gets {} scores, and the first picture got {}", scores.size(), classes_);
      answer.classes = likeliest_classes(scores, names_);
    }
    for (const SampleOutput& output : sample.outputs) answer.outputs[output.name] = output.actual;
  }
  answer.task = task_;
}

}  // namespace octavo::tasks
