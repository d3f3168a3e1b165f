#include "data/datasets/pictures.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "data/datasets/companions.h"
#include "data/datasets/fit.h"
#include "data/datasets/sources.h"
#include "tensor/shape.h"

namespace octavo::data {
namespace {

Image image_of_pixels(const Tensor& pixels) {
  const bool is_picture =
      pixels && pixels.type() == DType::UInt8 &&
      (pixels.rank() == 2 || (pixels.rank() == 3 && (pixels.dim(2) == 1 || pixels.dim(2) == 3)));
  if (!is_picture)
    fail_input("is {} {}, but pixels are uint8, as height x width x 3 or height x width",
               name_of(pixels.type()), format_shape(pixels.shape()));
  return Image(pixels.reshaped({pixels.dim(0), pixels.dim(1), pixels.rank() == 2 ? 1 : pixels.dim(2)}));
}

}  // namespace

std::string name_of_picture(const AnyPicture& picture, int64_t index) {
  const auto* path = std::get_if<std::string>(&picture);
  return path ? *path : fmt::format("picture {}", index);
}

Image decode_picture(const AnyPicture& picture, const std::string& name) {
  if (const auto* path = std::get_if<std::string>(&picture)) return read_image(*path);
  return with_context(name, [&] {
    if (std::holds_alternative<DevicePicture>(picture))
      fail_input("is on a GPU, but the engine runs on the CPU");
    const auto* pixels = std::get_if<Tensor>(&picture);
    return pixels ? image_of_pixels(*pixels) : decode_image(std::get<Bytes>(picture));
  });
}

class PictureFeed::Samples final : public Dataset {
 public:
  Samples(PictureFeed feed, PictureSource pictures)
      : feed_(std::move(feed)), pictures_(std::move(pictures)) {}

  int64_t size() const override { return pictures_.size; }
  std::string name(int64_t index) const override { return name_of_picture(pictures_.at(index), index); }
  bool holds_calls() const override { return feed_.holds_calls_; }

  Sample load(int64_t index) const override {
    const AnyPicture picture = pictures_.at(index);
    const std::string name = name_of_picture(picture, index);
    try {
      return feed_.sample_of(name, decode_picture(picture, name));
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::BadInput) throw;
      return {{.name = name, .failure = error.what()}};
    }
  }

 private:
  PictureFeed feed_;
  PictureSource pictures_;
};

PictureFeed::PictureFeed(std::span<const Port> inputs, std::optional<Preprocess> preprocess,
                         bool is_unbatched)
    : preprocess_(std::move(preprocess)) {
  std::vector<std::string> free;
  for (const Port& port : inputs) {
    if (inputs.size() > 1 && follows_from_picture(port)) {
      companions_.push_back(port);
    } else {
      free.push_back(port.name);
      port_ = port;
    }
  }
  if (free.size() != 1)
    fail_input("a picture can feed one input, but the model has {}", free.empty() ? "none" : join_some(free));
  require_preprocess(preprocess_, port_);
  holds_calls_ = is_unbatched || takes_lone_picture(port_);
}

std::shared_ptr<const Dataset> PictureFeed::open(PictureSource pictures) const {
  return std::make_shared<Samples>(*this, std::move(pictures));
}

void PictureFeed::add_companions(Sample& sample) const {
  for (const Port& port : companions_) sample.inputs[port.name] = companion_for(port, sample.frame.value());
}

Sample PictureFeed::sample_of(const std::string& name, const Image& image) const {
  Sample sample = sample_of_image(name, image, port_, preprocess_);
  add_companions(sample);
  return sample;
}

std::optional<RemappedSample> PictureFeed::remapped_sample_of(const std::string& name, int64_t height,
                                                              int64_t width) const {
  auto found = remapping_for_port(height, width, preprocess_.value(), port_);
  if (!found) return std::nullopt;
  RemappedSample sample{{{name, height, width, preprocess_->frame_of(height, width)}},
                        std::move(found->first),
                        std::move(found->second)};
  add_companions(sample);
  return sample;
}

// No picture is read for this, since the first may be damaged or unusual.
size_t PictureFeed::sample_bytes() const {
  constexpr int64_t kUsualOpenSide = 512;
  size_t bytes = size_of(port_.type);
  const Shape shape = port_.shape.value_or(Shape{1, 3, kDynamic, kDynamic});
  for (size_t axis = 1; axis < shape.size(); ++axis)
    bytes *= shape[axis] == kDynamic ? kUsualOpenSide : shape[axis];
  return bytes;
}

}  // namespace octavo::data
