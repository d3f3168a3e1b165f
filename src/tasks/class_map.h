#pragma once

#include "tasks/task_meter.h"

namespace octavo::tasks {

/// A class for each pixel, row by row. -1 stands for none.
struct ClassMap {
  int64_t height, width;
  std::vector<int64_t> classes;

  /// Int32, the size of the original picture, for a map that spans the model's input.
  Tensor over_source(const data::Frame& frame) const;
};

/// How a segmenter gives its classes: as a score for each, as indices, or as one plane that is cut in two.
class ClassMapLayout {
 public:
  /// Learns that from one sample's output.
  explicit ClassMapLayout(const SampleOutput& output);

  ClassMap read(const Tensor& output) const;
  /// 0 for indices, which do not tell.
  int64_t classes() const { return classes_; }
  /// Where a lone plane of floats parts foreground from background.
  float threshold() const { return threshold_; }

 private:
  bool channels_last_;
  float threshold_;
  int64_t classes_;
};

}  // namespace octavo::tasks
