#pragma once

#include "backends/cuda/epilogue/form.h"
#include "backends/cuda/kernels/conv.h"

namespace octavo::cuda {

/// The bytes of depth that a warp loads at a time: 16 for each thread of a quad.
inline constexpr int kSliceDepth = 64;

struct SlicedForm {
  /// The tile is this many fragments of 16 rows, by 16, 32 or 64 columns.
  int fragments = 1, columns = 16;
  /// At least as many as there are fragments.
  int warps = 1;
  /// The slices that a warp has on their way at once.
  int in_flight = 1;
  /// As in ConvShape. Every instruction adds to the latency, and with these known there are half as many.
  int span = 16, taps = 1, kernel_width = 1;
  int is_matrix = false, is_signed = false, is_half = false;
  /// The bytes of one load. Under 16 only for FP16 pixels that are no whole chunks, and have `pixel_bytes`.
  int piece = 16, pixel_bytes = 0;
  EpilogueForm epilogue;

  constexpr int rows() const { return 16 * fragments; }
  constexpr int slices() const { return ceil_div(taps * span, kSliceDepth); }
  /// Each warp's sums.
  constexpr int shared_bytes() const { return warps > 1 ? warps * rows() * columns * 4 : 0; }
  /// A thread's, for one slice.
  constexpr int slice_registers() const { return (rows() + columns) / 2; }
};

/// blockIdx.x counts tiles down, and blockIdx.y across. The input and the weights are under 2 GiB.
struct SlicedArgs {
  ConvShape shape;
  ByteInput input;
  /// Panels, in the order of an 8-bit output.
  const uint8_t* weights = nullptr;
  ir::EpilogueArgs epilogue;
};

}  // namespace octavo::cuda
