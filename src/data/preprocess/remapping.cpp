#include "data/preprocess/remapping.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "tensor/convert.h"

namespace octavo::data {
namespace {

// One thread of a GPU reads all the taps of a pixel, so a picture that shrinks to almost nothing is quicker
// on the host.
constexpr int64_t kMostTapsOfPixel = int64_t{1} << 16;

// Follows the rows or the columns through the steps.
class AxisTrace {
 public:
  explicit AxisTrace(int64_t size) : source_(size), resized_(size), places_(size) {
    std::iota(places_.begin(), places_.end(), 0);
  }

  int64_t size() const { return std::ssize(places_); }
  bool is_padded() const { return std::ranges::min(places_) < 0; }

  void resize(int64_t size) {
    first_ = places_.front();
    source_ = this->size();
    places_.resize(resized_ = size);
    std::iota(places_.begin(), places_.end(), 0);
  }
  void cut(int64_t first, int64_t size, int32_t padding_level) {
    std::vector<int32_t> places(size, -padding_level);
    for (int64_t i = std::max<int64_t>(-first, 0); i < std::min(size, this->size() - first); ++i)
      places[i] = places_[first + i];
    places_ = std::move(places);
  }

  /// Returns the words of an entry.
  int32_t append_entries(Filter filter, std::vector<int32_t>& table) const {
    const ByteTaps taps = byte_taps(source_, resized_, filter);
    size_t end = table.size();
    table.resize(end + places_.size() * taps.entry_words);
    for (const int32_t place : places_) {
      int32_t* entry = &table[std::exchange(end, end + taps.entry_words)];
      entry[Remap::kFirst] = place;
      if (place < 0) continue;
      std::copy_n(&taps.entries[int64_t{place} * taps.entry_words], taps.entry_words, entry);
      entry[Remap::kFirst] += first_;
      entry[Remap::kLast] += first_;
    }
    return taps.entry_words;
  }

 private:
  /// The part of the picture that is resized, and its size after that.
  int32_t first_ = 0;
  int64_t source_, resized_;
  /// Of each row or column in the resized picture; for padding, minus its level.
  std::vector<int32_t> places_;
};

}  // namespace

Image grey_ramp() {
  Image ramp(1, kGreyLevels, 3);
  const std::span<uint8_t> levels = ramp.pixels.values<uint8_t>();
  for (size_t i = 0; i < levels.size(); ++i) levels[i] = static_cast<uint8_t>(i / 3);
  return ramp;
}

std::optional<Remapping> Remapping::of(std::span<const StepPointer> steps, int64_t height, int64_t width) {
  AxisTrace rows(height), columns(width);
  // Each padding adds a pixel to it, so that later steps work on that too.
  Image ramp = grey_ramp();
  std::optional<Filter> filter;
  Frame colours;
  for (const StepPointer& step : steps) {
    if (step->maps_levels()) {
      ramp = step->apply(ramp);
      step->move(colours);
      continue;
    }
    const std::optional<Reshaping> reshaping = step->reshaping(rows.size(), columns.size());
    if (!reshaping) return std::nullopt;
    if (const auto& size = reshaping->resize) {
      if (filter || ramp.pixels.type() != DType::UInt8 || rows.is_padded() || columns.is_padded())
        return std::nullopt;
      check_image_size(size->height, size->width);
      filter = size->filter;
      rows.resize(size->height);
      columns.resize(size->width);
    }
    if (const auto& window = reshaping->window) {
      check_image_size(window->height, window->width);
      const auto level = static_cast<int32_t>(ramp.width());
      rows.cut(window->top, window->height, level);
      columns.cut(window->left, window->width, level);
      ramp = cut(ramp, {0, 0, 1, level + 1}, reshaping->fill);
    }
  }
  Remapping result{.levels =
                       transpose(cast(ramp.pixels, DType::Float32).reshaped({ramp.width(), 3}), Shape{1, 0})};
  Remap& remap = result.remap;
  remap.height = static_cast<int32_t>(rows.size());
  remap.width = static_cast<int32_t>(columns.size());
  remap.row_entry_words = rows.append_entries(filter.value_or(Filter::Nearest), result.tables);
  remap.column_entry_words = columns.append_entries(filter.value_or(Filter::Nearest), result.tables);
  remap.levels = static_cast<int32_t>(ramp.width());
  remap.is_opencv = filter == Filter::OpenCv;
  remap.is_bgr = colours.is_bgr;
  if (int64_t{remap.row_entry_words} * remap.column_entry_words > kMostTapsOfPixel) return std::nullopt;
  return result;
}

void Remapping::set_values(const Tensor& values) {
  const size_t bytes = size_of(values.type()), first = tables.size();
  remap.element_bytes = static_cast<int32_t>(bytes);
  tables.resize(first + values.size());
  for (int64_t i = 0; i < values.size(); ++i)
    std::memcpy(&tables[first + i], &values.bytes()[i * bytes], bytes);
}

}  // namespace octavo::data
