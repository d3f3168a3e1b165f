#pragma once

#include <array>

#include "backends/cuda/epilogue/form.h"
#include "backends/cuda/kernels/conv.h"

namespace octavo::cuda {

/// For Gather::Line: those that a tile's first and last window add to its own, and after them zeros.
inline constexpr int kHaloLines = 8;

/// A block's warps form a grid, and each computes `fragments` fragments, one above the other.
struct MmaTile {
  int warps_down, warps_across, fragments;
  /// Those that share a multiprocessor, which sets the registers of a thread.
  int blocks;
  /// The bytes of depth in a stage: 64 or 128.
  int depth = 64;
  /// Turing has no asynchronous copies, and always two stages.
  int stages = 3;
  /// The taps that share a stage's activations: 1, or 3 for Gather::Line.
  int taps = 1;

  constexpr int rows() const { return warps_down * fragments * 16; }
  constexpr int columns() const { return warps_across * kFragmentColumns; }
  constexpr int threads() const { return warps_down * warps_across * 32; }
  /// A stage holds this many lines of activations, and then the columns of each tap.
  constexpr int input_lines() const { return rows() + (taps > 1 ? kHaloLines : 0); }
  constexpr int stage_bytes() const { return (input_lines() + taps * columns()) * depth; }
};

/// How a stage's activations are found.
enum class Gather : int32_t {
  /// Rows of the input, as they lie.
  Matrix,
  /// Taps, whose span is a multiple of 16 bytes.
  Window,
  /// One row of the window at a time. It has three taps and a stride of 1, and is padded to keep the width,
  /// so each of them reads the same run of pixels, a little further on. The span is a multiple of a stage.
  Line,
  /// Taps of four bytes.
  Image,
};

/// The tiles that are compiled with Octavo. The last alone is also compiled for Gather::Image.
inline constexpr std::array<MmaTile, 3> kMmaTiles{{{2, 2, 3, 2}, {4, 1, 2, 3}, {4, 1, 1, 4}}};

struct MmaConvArgs {
  ConvShape shape;
  ByteInput input;
  const uint8_t* weights = nullptr;
  /// A block takes every gridDim.x'th.
  int tiles = 0;
  Divisor tiles_across;
  bool backwards = false;
  ConvEpilogue epilogue;
};

struct MmaForm {
  MmaTile tile;
  Gather gather = Gather::Window;
  int is_signed = false, is_half = false;
  EpilogueForm epilogue;
};

/// `tile` is an index into kMmaTiles.
KernelEntry<MmaConvArgs> mma_conv_kernel(int tile, bool general);
/// With the general epilogue.
KernelEntry<MmaConvArgs> mma_image_kernel();

}  // namespace octavo::cuda
