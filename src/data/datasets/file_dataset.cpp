#include <algorithm>

#include "base/copy_bytes.h"
#include "base/error.h"
#include "base/text.h"
#include "data/arrays/npy.h"
#include "data/datasets/companions.h"
#include "data/datasets/fit.h"
#include "data/datasets/sources.h"
#include "tensor/shape.h"

namespace octavo::data {
namespace {

Tensor read_array_for_port(const std::string& path, const Port& port) {
  const NamedTensors arrays = read_npz(path);
  const auto found = arrays.size() == 1 ? arrays.begin() : arrays.find(port.name);
  if (found == arrays.end()) fail_input("{}: has no array named after the input '{}'", path, port.name);
  Tensor array = found->second;
  return with_context(path, [&] {
    if (lacks_batch_axis(array.shape(), port)) array = array.reshaped(with_batch_axis(array.shape()));
    check_shape(array.shape(), port);
    return cast_for_port(array, port);
  });
}

// The file's size can settle one dimension.
Tensor read_raw_for_port(const std::string& path, const Port& port) {
  if (!port.shape || std::ranges::count(*port.shape, kDynamic) > 1)
    fail_input(
        "{}: holds bare bytes, and input '{}' has no fixed shape to give them; save a .npy file, or build an "
        "engine with --shapes",
        path, port.name);
  const MappedFile file(path);
  Shape shape = *port.shape;
  const auto open = std::ranges::find(shape, kDynamic);
  if (open != shape.end()) *open = 1;
  const size_t unit = element_count(shape) * size_of(port.type), size = file.bytes().size();
  if (size == 0 || unit == 0 || (open == shape.end() ? size != unit : size % unit != 0)) {
    fail_input("{}: has {} bytes, but input '{}' is {} {}, which takes {}{}", path, size, port.name,
               name_of(port.type), format_shape(*port.shape), open == shape.end() ? "" : "a multiple of ",
               unit);
  }
  if (open != shape.end()) *open = static_cast<int64_t>(size / unit);
  Tensor tensor(port.type, shape);
  copy_bytes(file.bytes(), tensor.bytes().data());
  if (port.type == DType::Bool) {
    for (std::byte& byte : tensor.bytes()) byte = std::byte{byte != std::byte{0}};
  }
  return tensor;
}

class FileDataset final : public Dataset {
 public:
  FileDataset(const Listing& listing, const DataSpec& spec, std::span<const Port> ports)
      : files_(listing.files), preprocess_(spec.preprocess) {
    const bool starts_with_picture = kind_of_file(files_[0]) == FileKind::Image;
    std::vector<std::string> names;
    for (const Port& port : ports) {
      const bool follows =
          starts_with_picture && listing.columns < ports.size() && follows_from_picture(port);
      (follows ? companions_ : ports_).push_back(port);
      if (!follows) names.push_back(port.name);
    }
    if (ports_.size() != listing.columns) {
      fail_input(
          "gives {} for a sample, but the model has the inputs {}; give a list with a file for each on a "
          "line, or .npz files with a key for each",
          listing.columns == 1 ? "one file" : fmt::format("{} files", listing.columns), join_some(names));
    }
    holds_calls_ = !spec.unbatched.empty();
    for (size_t i = 0; i < ports_.size(); ++i) {
      const bool is_picture = kind_of_file(files_[i]) == FileKind::Image;
      if (is_picture) require_preprocess(preprocess_, ports_[i]);
      holds_calls_ |= !is_picture || takes_lone_picture(ports_[i]);
    }
  }

  int64_t size() const override { return std::ssize(files_) / std::ssize(ports_); }
  std::string name(int64_t index) const override { return files_.at(index * ports_.size()); }
  bool holds_calls() const override { return holds_calls_; }

  Sample load(int64_t index) const override {
    const auto load_column = [&](size_t column) {
      const std::string& path = files_.at(index * ports_.size() + column);
      Sample part = load_input(path, ports_[column], preprocess_);
      with_context(path, [&] { check_finite(part.inputs.begin()->second, ports_[column]); });
      return part;
    };
    Sample sample = load_column(0);
    for (size_t column = 1; column < ports_.size(); ++column) sample.inputs.merge(load_column(column).inputs);
    for (const Port& port : companions_) {
      if (!sample.frame)
        fail_input("{}: is no picture, so input '{}' does not follow from it", sample.name, port.name);
      sample.inputs[port.name] = companion_for(port, *sample.frame);
    }
    return sample;
  }

 private:
  std::vector<std::string> files_;
  std::optional<Preprocess> preprocess_;
  std::vector<Port> ports_, companions_;
  bool holds_calls_ = false;
};

}  // namespace

Sample load_input(const std::string& path, const Port& port, const std::optional<Preprocess>& preprocess) {
  const FileKind kind = kind_of_file(path);
  if (kind == FileKind::Array) return {{path}, {{port.name, read_array_for_port(path, port)}}};
  if (kind == FileKind::Raw) return {{path}, {{port.name, read_raw_for_port(path, port)}}};
  if (kind == FileKind::Other)
    fail_input("{}: is not a JPEG, PNG, WebP, BMP or TIFF image, nor a NumPy array, nor named .bin or .raw",
               path);
  return sample_of_image(path, read_image(path), port, preprocess);
}

Sample sample_of_image(const std::string& name, const Image& image, const Port& port,
                       const std::optional<Preprocess>& preprocess) {
  return with_context(name, [&] {
    const Preprocess& steps = require_preprocess(preprocess, port);
    Tensor input = image_for_port(image, steps, port);
    return Sample{{name, image.height(), image.width(), steps.frame_of(image.height(), image.width())},
                  {{port.name, std::move(input)}}};
  });
}

std::shared_ptr<const Dataset> open_files(const Listing& listing, const DataSpec& spec,
                                          std::span<const Port> ports) {
  return with_context(spec.path, [&] { return std::make_shared<FileDataset>(listing, spec, ports); });
}

}  // namespace octavo::data
