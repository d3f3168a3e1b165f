#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "data/labels/annotations.h"
#include "data/preprocess/preprocess.h"
#include "octavo/port.h"

namespace octavo::data {

struct DataSpec {
  /// A folder of images or arrays, a text list of them, one such file, or "random".
  std::string path;
  std::optional<Preprocess> preprocess;
  /// Class labels, targets or COCO's JSON. Without any, class subfolders give the labels.
  std::string labels;
  /// The size of a seeded random subset, or 0 for all. For "random", 0 means kDefaultRandomSamples.
  int64_t samples = 0;
  uint64_t seed = 0;
  /// The inputs whose first axis, if they have one, does not count samples.
  std::set<std::string> unbatched;
};

inline constexpr int64_t kDefaultRandomSamples = 32;

struct SampleInfo {
  std::string name;
  /// The size of the image file, upright; 0 for arrays.
  int64_t source_height = 0;
  int64_t source_width = 0;
  /// Absent for arrays.
  std::optional<Frame> frame;
  /// Why it has no inputs, in a data set that goes on after a damaged sample.
  std::string failure;
};

struct Sample : SampleInfo {
  /// Each has its port's type, layout and fixed dimensions, and a first axis of 1 unless the data set holds
  /// calls. All values are finite.
  NamedTensors inputs;
};

/// Samples in a fixed order, read on demand. Every member is safe to call from several threads.
class Dataset {
 public:
  virtual ~Dataset() = default;

  virtual int64_t size() const = 0;
  virtual Sample load(int64_t index) const = 0;
  /// The path of an image, or "path[row]" for a row of an array.
  virtual std::string name(int64_t index) const = 0;
  /// Either every sample has a label or none has.
  virtual std::optional<int64_t> label(int64_t /*index*/) const { return std::nullopt; }
  /// Not empty when the labels came from names (of subfolders, or in a label file), numbered in sorted order.
  /// Such labels are the model's only if it has as many classes, which the caller must check.
  virtual std::vector<std::string> class_names() const { return {}; }
  /// Labels of other kinds, which again all samples have or none.
  virtual std::optional<TargetFile> target(int64_t /*index*/) const { return std::nullopt; }
  virtual const ImageObjects* objects(int64_t /*index*/) const { return nullptr; }
  /// The ids that objects may have, ascending.
  virtual std::vector<int64_t> categories() const { return {}; }
  virtual bool is_random() const { return false; }
  /// Whether each sample is all that one call of the model takes, so that samples can be neither joined nor
  /// divided.
  virtual bool holds_calls() const { return false; }
};

/// `inputs` are the model's. For "random" they should carry concrete shapes where the caller knows them.
std::shared_ptr<const Dataset> open_dataset(const DataSpec& spec, std::span<const Port> inputs);

/// The samples at `indices`, in that order.
std::shared_ptr<const Dataset> subset(std::shared_ptr<const Dataset> dataset, std::vector<int64_t> indices);
/// At most `most` samples. They are spread evenly, since a data set is often sorted by class.
std::shared_ptr<const Dataset> spread_subset(std::shared_ptr<const Dataset> dataset, int64_t most);

/// One file as the one input of a sample, in the port's type: an image as a batch of 1, an array as it is,
/// with the batch axis added if it lacks one, or bare bytes in the port's shape.
Sample load_input(const std::string& path, const Port& port, const std::optional<Preprocess>& preprocess);

/// One name a line, or a JSON list, or a JSON object from index to name, such as a config's `id2label`.
std::vector<std::string> read_class_names(const std::string& path);

}  // namespace octavo::data
