#pragma once

#include "backends/cpu/conv/conv_form.h"

namespace octavo::cpu {

/// The pixels of one band, ready to multiply, in a worker's scratch memory.
struct Band {
  /// Where the window of a row stops. The image is negative for a row that only fills a tile.
  struct Stop {
    int32_t image, y, x;
  };

  int64_t row_count = 0;
  const uint8_t** sources = nullptr;
  int64_t source_step = 0;
  /// Null if the rows are simply those of the output from `first_row` on, in one border class.
  Stop* stops = nullptr;
  int64_t first_row = 0;
  /// The input that is not in the cache yet and comes next, if the following band does.
  Fetch later_input{};
};

/// Cuts a convolution's pixels into bands of whole lines, and stages the input of one: a copy, small enough
/// for the cache, in which padding is real and so every window has the same shape. A pixel is copied once,
/// not once for each tap, and a matrix product that needs no conversion reads its input in place.
class Bands {
 public:
  Bands(const ConvForm& form, const ir::Value& input, const Routines& routines, bool has_borders);

  /// Lines count through the whole batch. Those of a matrix product are runs of rows.
  int64_t line_count() const { return line_count_; }
  int64_t line_rows() const { return line_rows_; }
  /// The distance in the copy from the start of a window to one of its steps.
  int64_t offset(const Footprint::Step& step) const {
    return step.y * line_bytes_ + (step.x * form_.staged_pitch + step.element) * form_.staged_size;
  }

  /// The most rows that a band of so many lines has, and the scratch memory that it needs.
  int64_t most_rows(int64_t lines) const;
  size_t scratch_bytes(int64_t lines) const;
  Band stage(const uint8_t* input, int64_t first_line, int64_t end_line, std::byte* scratch) const;

 private:
  size_t table_bytes(int64_t lines) const;
  void stage_matrix(const uint8_t* input, int64_t end_line, uint8_t* copy, Band& band) const;
  void stage_windows(const uint8_t* input, int64_t first_line, int64_t end_line, uint8_t* copy,
                     Band& band) const;
  void copy_pixels(uint8_t* to, const uint8_t* from, int64_t from_step, int64_t pixels) const;
  void copy_line(const uint8_t* image, int64_t y, uint8_t* to) const;
  void add_line(const uint8_t* source, Band::Stop stop, Band& band) const;

  const ConvForm& form_;
  const Routines& routines_;
  bool is_matrix_, needs_stops_, is_signed_;
  int64_t input_pitch_;
  int64_t line_rows_, line_count_, line_bytes_;
  /// The positions in a line of the copy that are not padding.
  int64_t first_inside_, end_inside_;
};

}  // namespace octavo::cpu
