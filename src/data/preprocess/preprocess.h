#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "data/codecs/image.h"
#include "data/preprocess/frame.h"

namespace octavo::data {

class Step;
struct Remapping;

/// The steps that turn an image into a model's input. Cheap to copy, and safe to share between threads.
class Preprocess {
 public:
  /// Takes what `--preprocess` takes: steps, a preset, or the path of a Hugging Face or timm config.
  static Preprocess parse(std::string_view text);
  /// Takes steps alone and never touches the file system, so it suits text that was stored in a model.
  static Preprocess parse_steps(std::string_view text);

  /// The steps in canonical form, which parse_steps() reads back exactly.
  std::string to_string() const;

  /// Float32, channels x height x width. Grey images count as RGB; only the `gray` step leaves one channel.
  Tensor apply(const Image& image) const;
  /// The same as tables, for an image of that size, where the steps allow it.
  std::optional<Remapping> remapping(int64_t height, int64_t width) const;
  /// Where apply() puts an image of that size.
  Frame frame_of(int64_t height, int64_t width) const;

 private:
  Preprocess() = default;

  std::vector<std::shared_ptr<const Step>> steps_;
};

}  // namespace octavo::data
