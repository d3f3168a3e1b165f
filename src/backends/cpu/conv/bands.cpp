#include "backends/cpu/conv/bands.h"

#include <algorithm>
#include <cstring>

namespace octavo::cpu {

Bands::Bands(const ConvForm& form, const ir::Value& input, const Routines& routines, bool has_borders)
    : form_(form),
      routines_(routines),
      is_matrix_(form.geometry.is_matrix_product()),
      needs_stops_(has_borders || form.geometry.transposed || form.width.phase_count() > 1 ||
                   form.multiplier.tile_rows > 1),
      is_signed_(input.type == DType::Int8),
      input_pitch_(input.pitch * static_cast<int64_t>(size_of(input.type))) {
  const ir::ConvGeometry& g = form.geometry;
  line_rows_ = is_matrix_ ? form.multiplier.block_rows / 2 : form.width.stops;
  line_count_ = is_matrix_ ? ceil_div(g.output_rows(), line_rows_) : g.batch * form.height.stops;
  const int64_t extent = is_matrix_ ? line_rows_ : form.width.extent(form.width.stops);
  line_bytes_ = extent * form.staged_pixel_bytes();
  const auto first_at_or_after = [&](int64_t x) {
    return std::min(ceil_div(std::max<int64_t>(x - form.width.first, 0), form.width.pick), extent);
  };
  first_inside_ = first_at_or_after(0);
  end_inside_ = first_at_or_after(g.width.input);
}

int64_t Bands::most_rows(int64_t lines) const {
  return lines * (line_rows_ + form_.multiplier.tile_rows - 1);
}

size_t Bands::table_bytes(int64_t lines) const {
  return round_up(most_rows(lines) * (sizeof(uint8_t*) + sizeof(Band::Stop)), ir::kBufferAlignment);
}

size_t Bands::scratch_bytes(int64_t lines) const {
  const SlidingWindow& height = form_.height;
  const int64_t images = std::min(lines, ceil_div(lines - 1, height.stops) + 1);
  const int64_t copied = is_matrix_ ? lines : (lines - images) * height.step + images * height.reach;
  // The last tile may start on the last pixel, and its last step on the last element.
  const int64_t slack = form_.multiplier.tile_rows * form_.width.step * form_.staged_pixel_bytes() +
                        2 * kChannelGroup * form_.staged_size;
  return table_bytes(lines) +
         round_up(std::max(copied, height.extent(lines)) * line_bytes_ + slack, ir::kBufferAlignment);
}

Band Bands::stage(const uint8_t* input, int64_t first_line, int64_t end_line, std::byte* scratch) const {
  const int64_t lines = end_line - first_line;
  Band band{.sources = reinterpret_cast<const uint8_t**>(scratch),
            .source_step = form_.width.step * form_.staged_pixel_bytes(),
            .first_row = first_line * line_rows_};
  auto* copy = reinterpret_cast<uint8_t*>(scratch + table_bytes(lines));
  if (is_matrix_) {
    stage_matrix(input, end_line, copy, band);
  } else {
    if (needs_stops_) band.stops = reinterpret_cast<Band::Stop*>(band.sources + most_rows(lines));
    stage_windows(input, first_line, end_line, copy, band);
  }
  return band;
}

void Bands::stage_matrix(const uint8_t* input, int64_t end_line, uint8_t* copy, Band& band) const {
  band.row_count = std::min(end_line * line_rows_, form_.geometry.output_rows()) - band.first_row;
  const uint8_t* rows = input + band.first_row * input_pitch_;
  // A ragged last tile would read past the end of the input.
  if (form_.converts_input() || band.row_count % form_.multiplier.tile_rows != 0) {
    copy_pixels(copy, rows, input_pitch_, band.row_count);
    band.later_input = {rows + band.row_count * input_pitch_, input_pitch_, input_pitch_};
    rows = copy;
  } else {
    band.later_input = {rows + form_.multiplier.block_rows * input_pitch_, input_pitch_, input_pitch_};
    band.source_step = input_pitch_;
  }
  for (int64_t r = 0, count = band.row_count, step = band.source_step; r < count; ++r)
    band.sources[r] = rows + r * step;
}

void Bands::stage_windows(const uint8_t* input, int64_t first_line, int64_t end_line, uint8_t* copy,
                          Band& band) const {
  const ir::ConvGeometry& g = form_.geometry;
  const SlidingWindow& height = form_.height;
  for (int64_t line = first_line; line < end_line;) {
    const int64_t image = line / height.stops, first = line % height.stops;
    const int64_t count = std::min(height.stops - first, end_line - line);
    for (int64_t i = 0; i < count; ++i)
      add_line(copy + i * height.step * line_bytes_,
               {static_cast<int32_t>(image), static_cast<int32_t>(first + i), 0}, band);
    for (int64_t i = 0; i < height.extent(count); ++i, copy += line_bytes_) {
      if (g.height.dilation > 1 && !height.reads(i, count)) continue;
      copy_line(input + image * g.height.input * g.width.input * input_pitch_,
                height.source(first * height.step + i), copy);
    }
    line += count;
    const int64_t next_y =
        std::min(height.source(first * height.step + height.extent(count)), g.height.input);
    const int64_t bytes = height.step * height.pick * form_.width.step * form_.width.pick * input_pitch_;
    band.later_input = {input + (image * g.height.input + next_y) * g.width.input * input_pitch_, bytes,
                        bytes};
  }
}

void Bands::copy_pixels(uint8_t* to, const uint8_t* from, int64_t from_step, int64_t pixels) const {
  const int64_t step = form_.staged_pixel_bytes();
  if (const auto widen = form_.multiplier.widen_pixels)
    return widen(to, step, from, from_step, pixels, form_.staged_pitch, is_signed_);
  routines_.copy_pixels(to, step, from, from_step, pixels, step, static_cast<uint8_t>(form_.lift));
}

void Bands::copy_line(const uint8_t* image, int64_t y, uint8_t* to) const {
  const ir::ConvGeometry& g = form_.geometry;
  const int64_t pitch = form_.staged_pixel_bytes();
  if (y < 0 || y >= g.height.input || first_inside_ == end_inside_) {
    std::memset(to, form_.lift, line_bytes_);
    return;
  }
  std::memset(to, form_.lift, first_inside_ * pitch);
  copy_pixels(to + first_inside_ * pitch,
              image + (y * g.width.input + form_.width.source(first_inside_)) * input_pitch_,
              form_.width.pick * input_pitch_, end_inside_ - first_inside_);
  std::memset(to + end_inside_ * pitch, form_.lift, line_bytes_ - end_inside_ * pitch);
}

void Bands::add_line(const uint8_t* source, Band::Stop stop, Band& band) const {
  const int64_t tile = form_.multiplier.tile_rows, step = band.source_step, count = line_rows_;
  int64_t row = band.row_count;
  // A tile's rows are evenly spaced, so it runs on through the padding until it meets this line, or is full.
  for (; row % tile != 0 && band.sources[row - 1] + step != source; ++row) {
    band.sources[row] = band.sources[row - 1] + step;
    band.stops[row] = {-1, 0, 0};
  }
  for (int64_t x = 0; x < count; ++x) band.sources[row + x] = source + x * step;
  for (; band.stops && stop.x < count; ++stop.x) band.stops[row + stop.x] = stop;
  band.row_count = row + count;
}

}  // namespace octavo::cpu
