#pragma once

#include <string>
#include <vector>

#include "backends/cpu/conv/sliding_window.h"
#include "backends/cpu/routines.h"
#include "ir/program.h"

namespace octavo::cpu {

/// The elements around a pixel that a panel multiplies, in the order in which it does.
struct Footprint {
  struct Tap {
    int64_t y, x;
    /// Where its first channel comes in the reduction.
    int64_t depth;
  };
  struct Step {
    int64_t y, x, element;
  };

  std::vector<Tap> taps;
  std::vector<Step> steps;
};

/// Columns that are multiplied together. Column phase * output_channels + channel is that channel of that
/// phase.
struct Panel {
  int64_t first_column;
  int64_t columns;
  int32_t vectors;
  /// The first input channel that it reads, and which footprint it reads from there.
  int64_t first_input;
  size_t footprint;
};

/// Neighbouring panels that go through the epilogue together: at most a channel group of columns.
struct Strip {
  size_t first_panel, end_panel;
  int64_t first_column, end_column;
};

/// Whether each channel has a filter of its own, which Routines::depthwise then multiplies.
bool is_depthwise(const ir::ConvGeometry& geometry);

/// How far below 0 its bytes can be: from 0 to 128.
int32_t depth_below_zero(const ir::Value& input);
/// The largest byte that a multiplier meets once the input is lifted by that much.
int32_t highest_lifted_input(const ir::Value& input);

/// Any convolution as a product of pixels and panels of weights. A panel reads only the taps of its
/// phases and the channels of its groups. Phases or groups that would leave most of a vector empty share a
/// panel.
struct ConvForm {
  ConvForm(const ir::ConvGeometry& geometry, const ir::Value& input, const Multiplier& multiplier);

  /// All that packed weights depend on, besides the weights.
  std::string format() const;
  int64_t staged_pixel_bytes() const { return staged_pitch * staged_size; }
  /// Whether even a matrix product must copy its input.
  bool converts_input() const { return lift != 0 || multiplier.widen_pixels; }

  const ir::ConvGeometry& geometry;
  const Multiplier& multiplier;
  SlidingWindow height, width;

  /// What is added to each byte of the input to bring it into the multiplier's range. The initial sums make
  /// up for it.
  int32_t lift;
  /// For a multiplier that sums in runs, the largest input that it meets, and otherwise 0.
  int32_t highest_input;
  /// Elements from one pixel of the padded copy to the next, and the bytes of one.
  int64_t staged_pitch, staged_size;

  std::vector<Footprint> footprints;
  std::vector<Panel> panels;
  std::vector<Strip> strips;
};

}  // namespace octavo::cpu
