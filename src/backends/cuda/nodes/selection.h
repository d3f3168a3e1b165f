#pragma once

#include "backends/cuda/kernels/common.h"
#include "ir/nodes/selection.h"

namespace octavo::cuda {

/// The threads of a block that selects, and the most candidates that one which suppresses takes at a time.
inline constexpr int kRound = 512;

/// A block of kRound threads takes a piece.
struct CompactArgs {
  int64_t length = 0, piece_length = 0;
  const uint8_t* marks = nullptr;
  /// The marks in each piece. Null if there is only one.
  int* totals = nullptr;
  int64_t *positions = nullptr, *count = nullptr;
};

KernelEntry<CompactArgs> count_marks_kernel();
KernelEntry<CompactArgs> place_marks_kernel();

/// A block of kRound threads takes a row.
struct SuppressArgs {
  ir::SuppressForm form;
  const float *boxes = nullptr, *scores = nullptr;
  const int64_t* most = nullptr;
  const float *most_overlap = nullptr, *least_score = nullptr;
  /// For each row: room for the boxes that it keeps, for all its keys, and for the kept indices; and how many
  /// it kept.
  ir::CornerBox* rivals = nullptr;
  uint64_t* keys = nullptr;
  int *kept = nullptr, *kept_counts = nullptr;
  int64_t *result = nullptr, *count = nullptr;
};

KernelEntry<SuppressArgs> suppress_rows_kernel();
KernelEntry<SuppressArgs> join_rows_kernel();

}  // namespace octavo::cuda
