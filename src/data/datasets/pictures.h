#pragma once

#include <functional>

#include "data/datasets/dataset.h"
#include "data/preprocess/remapping.h"
#include "octavo/predict.h"

namespace octavo::data {

/// Pictures by their number, so that a long list need not be copied. `at` is called from several threads.
struct PictureSource {
  int64_t size = 0;
  std::function<AnyPicture(int64_t)> at;
};

/// Its path, or else its number.
std::string name_of_picture(const AnyPicture& picture, int64_t index);
/// Refuses one on a GPU. Errors begin with `name`.
Image decode_picture(const AnyPicture& picture, const std::string& name);

/// A sample whose inputs lack the picture's own, which a device is to make.
struct RemappedSample : Sample {
  Remapping remapping;
  Shape shape;
};

/// How a model takes a picture: at one input, with any others following from it.
class PictureFeed {
 public:
  /// `is_unbatched` is for a model whose inputs have no axis that counts pictures.
  PictureFeed(std::span<const Port> inputs, std::optional<Preprocess> preprocess, bool is_unbatched);

  /// A picture that cannot be read, or that the model cannot take, is a sample with a `failure`.
  std::shared_ptr<const Dataset> open(PictureSource pictures) const;
  Sample sample_of(const std::string& name, const Image& image) const;
  /// Absent where only sample_of will do.
  std::optional<RemappedSample> remapped_sample_of(const std::string& name, int64_t height,
                                                   int64_t width) const;

  const Port& port() const { return port_; }
  bool holds_calls() const { return holds_calls_; }
  /// Roughly, of the inputs for one picture.
  size_t sample_bytes() const;

 private:
  class Samples;

  void add_companions(Sample& sample) const;

  Port port_;
  std::vector<Port> companions_;
  std::optional<Preprocess> preprocess_;
  bool holds_calls_;
};

}  // namespace octavo::data
