#pragma once

// The line between code for any CPU, which plans and shares out the work, and the vector loops in simd/,
// which are compiled once for each instruction set. Only plain data crosses it.

#include <cstdint>

#include "runtime/epilogue.h"

namespace octavo::cpu {

/// The most channels that one step of any vector loop covers. Loops may read, but never write, this many
/// elements past the end of a row.
inline constexpr int kChannelGroup = 64;

enum class SumType : int32_t { Float32, Int8, UInt8, Int32 };

/// A rectangle of accumulators on its way to a layer's outputs.
struct Block {
  const void* sums;
  int64_t pitch;
  SumType type;
  /// Taken off 8-bit sums.
  int32_t zero_point;

  int64_t first_row;
  int64_t row_count;
  /// If set, where each row goes, counting from `first_row`.
  const int64_t* rows;
  /// If set, the border class of each row.
  const int32_t* borders;
  int64_t first_channel;
  int64_t channel_count;
};

/// The part of a pool's window that is inside the image, for some channels. Steps are in bytes.
struct PoolWindow {
  const void* first;
  runtime::Element element;
  int32_t zero_point;
  int64_t height, row_step;
  int64_t width, column_step;
  int64_t channel_count;
};

struct Routines {
  /// Applies the epilogue. The sums may lie in an output, each in its own place.
  void (*finish)(const runtime::EpilogueArgs& epilogue, const Block& block);

  /// Both fill whole channel groups: with elements of the window's type, and with floats.
  void (*window_max)(const PoolWindow& window, void* largest);
  void (*window_average)(const PoolWindow& window, float divisor, float* average);
};

extern const Routines kPortable, kAvx2, kAvxVnni, kAvx512Vnni;

}  // namespace octavo::cpu
