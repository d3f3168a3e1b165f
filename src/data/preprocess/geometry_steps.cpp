#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/text.h"
#include "data/preprocess/geometry.h"
#include "data/preprocess/resize.h"
#include "data/preprocess/step.h"

namespace octavo::data {
namespace {

int64_t parse_side(std::string_view text) {
  const std::optional<int64_t> side = parse_integer(text);
  if (!side || *side < 1 || *side > kLongestImageSide) {
    fail_input("'{}' is not a size from 1 to {}", text, kLongestImageSide);
  }
  return *side;
}

int64_t parse_fill(std::string_view text) {
  const std::optional<int64_t> fill = parse_integer(text);
  if (!fill || *fill < 0 || *fill > 255) fail_input("'{}' is not a fill value from 0 to 255", text);
  return *fill;
}

// "HxW", or one number for both.
struct Extent {
  explicit Extent(std::string_view text) {
    const size_t cross = text.find('x');
    single = cross == std::string_view::npos;
    height = parse_side(text.substr(0, cross));
    width = single ? height : parse_side(text.substr(cross + 1));
  }

  std::string text() const { return single ? std::to_string(height) : fmt::format("{}x{}", height, width); }

  int64_t height, width;
  bool single;
};

class GeometryStep : public Step {
 public:
  Image apply(const Image& image) const final {
    const auto [size, window, fill] = reshaping(image.height(), image.width()).value();
    const Image resized = size ? resize(image, size->height, size->width, size->filter) : image;
    return window ? cut(resized, *window, fill) : resized;
  }
  std::optional<Reshaping> reshaping(int64_t height, int64_t width) const final {
    Frame frame{{height, height}, {width, width}};
    move(frame);
    return reshaping_to(frame);
  }

 private:
  /// `frame` has been moved by this step alone.
  virtual Reshaping reshaping_to(const Frame& frame) const = 0;
};

Window window_of(const Frame& frame) {
  return {std::lrint(-frame.rows.offset), std::lrint(-frame.columns.offset), frame.rows.extent,
          frame.columns.extent};
}

// Each way of choosing the size rounds as the library that it comes from does, since a pixel more or less
// moves all the others.
class ResizeStep final : public GeometryStep {
 public:
  explicit ResizeStep(StepArguments arguments) : size_(arguments[0]) {
    for (const std::string& option : arguments.subspan(1)) {
      const std::string name = option.substr(0, option.find('='));
      const auto number = [&] { return parse_side(option.substr(std::min(name.size() + 1, option.size()))); };
      if (name == "max" && size_.single) {
        longest_ = number();
      } else if (option == (size_.single ? "longer" : "aspect")) {
        fit_ = option;
      } else if (name == "up" || name == "down" || name == "near") {
        rounding_ = name;
        multiple_ = number();
      } else if (const std::optional<Filter> filter = find_filter(option)) {
        filter_ = *filter;
      } else {
        fail_input(
            "'{}' is not a filter (nearest, box, bilinear, hamming, bicubic, lanczos or opencv), nor {}, "
            "up=N, down=N or near=N",
            option, size_.single ? "max=N, longer" : "aspect");
      }
    }
    if (longest_ > 0 && !fit_.empty()) fail_input("give max or longer, not both");
  }

  Reshaping reshaping_to(const Frame& frame) const override {
    return {Reshaping::Resize{frame.rows.extent, frame.columns.extent, filter_}};
  }
  void move(Frame& frame) const override {
    const auto [height, width] =
        sides_for(static_cast<double>(frame.rows.extent), static_cast<double>(frame.columns.extent));
    frame.rows.resize(rounded(height));
    frame.columns.resize(rounded(width));
  }
  std::string_view name() const override { return "resize"; }
  std::string arguments() const override {
    std::string text = fmt::format("{}:{}", size_.text(), filter_name(filter_));
    if (longest_ > 0) text += fmt::format(":max={}", longest_);
    if (!fit_.empty()) text += ":" + fit_;
    return rounding_.empty() ? text : fmt::format("{}:{}={}", text, rounding_, multiple_);
  }

 private:
  std::pair<double, double> sides_for(double height, double width) const {
    const auto wanted = static_cast<double>(size_.height), wanted_width = static_cast<double>(size_.width);
    if (fit_ == "aspect") {
      const double by_height = wanted / height, by_width = wanted_width / width;
      const double factor = std::abs(1 - by_width) < std::abs(1 - by_height) ? by_width : by_height;
      return {factor * height, factor * width};
    }
    if (!size_.single) return {wanted, wanted_width};
    const double shorter = std::min(height, width), longer = std::max(height, width);
    if (fit_ == "longer")
      return {std::floor(height * (wanted / longer) + 0.5), std::floor(width * (wanted / longer) + 0.5)};
    const auto most = static_cast<double>(longest_);
    const double exact = longest_ > 0 && longer / shorter * wanted > most ? most * shorter / longer : wanted;
    if (std::nearbyint(exact) == shorter) return {height, width};
    const double new_shorter = std::nearbyint(exact), new_longer = std::floor(exact * longer / shorter);
    return width < height ? std::pair(new_longer, new_shorter) : std::pair(new_shorter, new_longer);
  }

  int64_t rounded(double side) const {
    const double count = side / static_cast<double>(multiple_);
    const double whole = rounding_ == "up"     ? std::ceil(count)
                         : rounding_ == "down" ? std::floor(count)
                                               : std::nearbyint(count);
    // An image refuses any size beyond its limit; this one only keeps the product in range.
    return static_cast<int64_t>(std::clamp<double>(whole, 1, INT32_MAX)) * multiple_;
  }

  Extent size_;
  Filter filter_ = Filter::Bilinear;
  std::string fit_, rounding_;
  int64_t longest_ = 0, multiple_ = 1;
};

class CropStep final : public GeometryStep {
 public:
  explicit CropStep(StepArguments arguments)
      : size_(arguments[0]), rounding_(arguments.size() > 1 ? arguments[1] : "") {
    if (arguments.size() > 1 && rounding_ != "floor" && rounding_ != "trunc")
      fail_input("only 'floor' or 'trunc' may follow the size, not '{}'", rounding_);
  }

  Reshaping reshaping_to(const Frame& frame) const override { return {.window = window_of(frame)}; }
  void move(Frame& frame) const override {
    frame.rows.cut(offset(frame.rows.extent - size_.height), size_.height);
    frame.columns.cut(offset(frame.columns.extent - size_.width), size_.width);
  }
  std::string_view name() const override { return "crop"; }
  std::string arguments() const override { return size_.text() + (rounding_.empty() ? "" : ":" + rounding_); }

 private:
  // An odd margin has no middle: torchvision rounds half to even, and Hugging Face towards zero.
  int64_t offset(int64_t margin) const {
    if (rounding_ == "floor") return margin >> 1;
    return margin < 0 || rounding_ == "trunc" ? margin / 2 : std::lrint(static_cast<double>(margin) / 2);
  }

  Extent size_;
  std::string rounding_;
};

class LetterboxStep final : public GeometryStep {
 public:
  explicit LetterboxStep(StepArguments arguments) : size_(arguments[0]), fill_(parse_fill(arguments[1])) {
    for (const std::string& option : arguments.subspan(2)) {
      if (option == "center" || option == "topleft") {
        centred_ = option == "center";
      } else if (option == "floor") {
        floor_ = true;
      } else if (const std::optional<Filter> filter = find_filter(option)) {
        filter_ = *filter;
      } else {
        fail_input("'{}' is not center, topleft, floor or a filter", option);
      }
    }
  }

  Reshaping reshaping_to(const Frame& frame) const override {
    const auto scaled = [](const FrameAxis& axis) {
      return std::lrint(static_cast<double>(axis.source) * axis.scale);
    };
    return {Reshaping::Resize{scaled(frame.rows), scaled(frame.columns), filter_}, window_of(frame),
            static_cast<double>(fill_)};
  }
  void move(Frame& frame) const override {
    const double factor =
        std::min(static_cast<double>(size_.height) / static_cast<double>(frame.rows.extent),
                 static_cast<double>(size_.width) / static_cast<double>(frame.columns.extent));
    for (const auto& [axis, size] :
         {std::pair(&frame.rows, size_.height), std::pair(&frame.columns, size_.width)}) {
      const double exact = static_cast<double>(axis->extent) * factor;
      axis->resize(std::max(std::lrint(floor_ ? std::floor(exact) : exact), 1L));
      axis->cut(centred_ ? (axis->extent - size) / 2 : 0, size);
    }
  }
  std::string_view name() const override { return "letterbox"; }
  std::string arguments() const override {
    return fmt::format("{}:{}:{}:{}{}", size_.text(), fill_, centred_ ? "center" : "topleft",
                       filter_name(filter_), floor_ ? ":floor" : "");
  }

 private:
  Extent size_;
  int64_t fill_;
  bool centred_ = true, floor_ = false;
  Filter filter_ = Filter::Bilinear;
};

class PadStep final : public GeometryStep {
 public:
  explicit PadStep(StepArguments arguments)
      : size_(arguments[0]), fill_(arguments.size() > 1 ? parse_fill(arguments[1]) : 0) {}

  Reshaping reshaping_to(const Frame& frame) const override {
    return {.window = window_of(frame), .fill = static_cast<double>(fill_)};
  }
  void move(Frame& frame) const override {
    if (!size_.single && (frame.rows.extent > size_.height || frame.columns.extent > size_.width))
      fail_input("an image of {}x{} is larger than {}", frame.rows.extent, frame.columns.extent,
                 size_.text());
    frame.rows.cut(0, round_up(frame.rows.extent, size_.height));
    frame.columns.cut(0, round_up(frame.columns.extent, size_.width));
  }
  std::string_view name() const override { return "pad"; }
  std::string arguments() const override {
    return fill_ ? fmt::format("{}:{}", size_.text(), fill_) : size_.text();
  }

 private:
  Extent size_;
  int64_t fill_;
};

}  // namespace

StepPointer parse_resize_step(StepArguments arguments) { return std::make_shared<ResizeStep>(arguments); }
StepPointer parse_crop_step(StepArguments arguments) { return std::make_shared<CropStep>(arguments); }
StepPointer parse_letterbox_step(StepArguments arguments) {
  return std::make_shared<LetterboxStep>(arguments);
}
StepPointer parse_pad_step(StepArguments arguments) { return std::make_shared<PadStep>(arguments); }

}  // namespace octavo::data
