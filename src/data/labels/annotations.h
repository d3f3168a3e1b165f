#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "data/labels/box.h"
#include "octavo/tensor.h"

namespace octavo::data {

struct LabelledObject {
  Box box;
  int64_t category = 0;
  /// A region of many objects, in which detections count neither for nor against.
  bool is_crowd = false;
};

/// The objects in one image, in units of which it is `height` by `width`.
struct ImageObjects {
  std::vector<LabelledObject> objects;
  /// 0 stands for its own pixels.
  int64_t height = 0, width = 0;
  /// COCO's id for it, as JSON.
  std::string id;
};

struct ObjectLabels {
  /// Ascending. Empty if the objects have the model's own class indices.
  std::vector<int64_t> categories;
  /// One for each sample.
  std::vector<ImageObjects> images;
};

/// `samples` are paths.
ObjectLabels read_coco_labels(const std::string& path, std::span<const std::string> samples);

/// Whether a folder holds a text file of boxes for each picture, as YOLO keeps them.
bool holds_yolo_labels(const std::string& folder);
ObjectLabels read_yolo_labels(const std::string& folder, std::span<const std::string> samples);

/// What a model should make of one sample: a picture or a mask.
struct TargetFile {
  std::string name;
  /// Absent if `name` is an image, whose reading depends on its use.
  Tensor array;
};

/// A target for each sample, read on demand.
class Targets {
 public:
  virtual ~Targets() = default;
  virtual TargetFile load(int64_t index) const = 0;
};

/// Images are matched with `samples` by name. So are arrays, unless the samples are rows of arrays too.
std::unique_ptr<const Targets> open_targets(const std::string& path, std::span<const std::string> samples);

enum class LabelKind { Classes, Targets, Objects };

LabelKind kind_of_labels(const std::string& path);

}  // namespace octavo::data
