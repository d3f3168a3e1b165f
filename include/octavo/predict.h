#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "octavo/tensor.h"

namespace octavo {

class Engine;
namespace tasks {
class Predictor;
}

/// RGB pixels of one byte a channel, in the memory of the engine's GPU. They are read where they lie.
struct DevicePicture {
  const uint8_t* data = nullptr;
  int64_t height = 0, width = 0;
  /// In bytes, from a row to the next. By default the rows are dense.
  std::optional<int64_t> row_stride;
  /// Planes have a column stride of 1, and a grey picture has a channel stride of 0. For BGR, point at the
  /// first red and give a channel stride of -1.
  int64_t column_stride = 3, channel_stride = 1;
  /// A cudaStream_t. The pixels are read after the work that is already on it.
  void* stream = nullptr;
};

/// The path of an image file; or such a file's bytes; or uint8 pixels, height x width x 3 in RGB order, or
/// grey. Bytes and pixels must last until the call returns.
using Picture = std::variant<std::string, std::span<const std::byte>, Tensor>;
/// The same, or pixels on the GPU.
using AnyPicture = std::variant<std::string, std::span<const std::byte>, Tensor, DevicePicture>;

/// The paths of the pictures in a folder at any depth, sorted, or of those that a text file lists.
std::vector<Picture> list_pictures(const std::string& folder_or_list);

/// What to make of a model's outputs. Auto is the first of the others that the first picture's outputs suit.
enum class Task { Auto, Boxes, Classes, Mask, Outputs };

/// Which detections are kept. What is not set follows the preset.
struct Thresholds {
  /// "eval", as `octavo eval` scores a detector; or "ultralytics-predict" or "ultralytics-val", as that
  /// library does. Those two also cut boxes off at the picture's edge.
  std::string preset = "eval";
  std::optional<double> min_score;
  /// A detection goes if a better one of its class overlaps it by more than this.
  std::optional<double> nms_iou;
  /// For each picture.
  std::optional<int64_t> max_detections;
};

struct PredictOptions {
  Task task = Task::Auto;
  /// A preset, a config file or steps. If empty, the preprocessing that is stored in the model.
  std::string preprocess;
  /// If empty, those in the model's metadata, where Ultralytics puts them.
  std::vector<std::string> class_names;
  Thresholds thresholds;
  /// Pictures a call of the engine. 0 chooses a number that suits the model and the device.
  int64_t batch = 0;
};

struct ClassScore {
  int64_t index = 0;
  std::string name;
  double probability = 0;
};

/// Every position is in the pixels of the original picture, from its top left corner.
struct DetectedObject {
  struct Box {
    double x = 0, y = 0, width = 0, height = 0;
  };
  /// Turned clockwise about its centre, by `angle` radians.
  struct OrientedBox {
    double centre_x = 0, centre_y = 0, width = 0, height = 0, angle = 0;
  };
  struct Keypoint {
    double x = 0, y = 0;
    /// That it is visible; 1 if the model does not say.
    double score = 1;
  };
  /// The part of the picture that the box covers: bool, rows x columns, true on the object.
  struct Mask {
    int64_t x = 0, y = 0;
    Tensor pixels;
  };

  int64_t class_index = 0;
  /// Empty if it is not known.
  std::string class_name;
  double score = 0;
  /// For an oriented box, the upright one around it.
  Box box;
  std::optional<OrientedBox> oriented_box;
  std::vector<Keypoint> keypoints;
  std::optional<Mask> mask;
};

/// The answer for one picture.
struct Prediction {
  /// Empty unless the picture was given as a path.
  std::string file;
  /// Why there is no answer, as for a damaged file; otherwise empty.
  std::string error;
  /// Of the picture, upright.
  int64_t height = 0, width = 0;
  /// Says which of the members below are filled. It is Auto only with an error.
  Task task = Task::Auto;
  /// Boxes: by falling score.
  std::vector<DetectedObject> objects;
  /// Classes: the five likeliest.
  std::vector<ClassScore> classes;
  /// Mask: int32, height x width, with the class of each pixel, or -1 where a crop hid it from the model.
  Tensor mask;
  /// Classes and Outputs: what the model gives for a batch of this picture alone, such as an embedding.
  NamedTensors outputs;
};

/// From pictures of any size to answers. It decodes, preprocesses and batches them while the engine computes.
/// Any number of threads may call it at once.
class Predictor {
 public:
  explicit Predictor(const Engine& engine, const PredictOptions& options = {});

  /// Throws if the picture has no answer.
  Prediction predict(const Picture& picture) const;
  /// A picture that has no answer gets an `error`, and the others go on.
  std::vector<Prediction> predict(std::span<const Picture> pictures) const;
  /// The same, but `take` gets each answer as it is ready, in order and on this thread, so that none is kept.
  void predict(std::span<const Picture> pictures, const std::function<void(Prediction)>& take) const;
  /// As the second, for pictures that may be on the GPU.
  std::vector<Prediction> predict_any(std::span<const AnyPicture> pictures) const;

 private:
  std::shared_ptr<tasks::Predictor> predictor_;
};

}  // namespace octavo
