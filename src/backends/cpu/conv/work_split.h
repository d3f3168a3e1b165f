#pragma once

#include <cstdint>

namespace octavo::cpu {

struct Workload {
  int64_t lines;
  int64_t line_rows;
  int64_t strips;
  /// Input bytes for each row, and all of the packed weights.
  int64_t row_bytes;
  int64_t weight_bytes;
  /// Whether each task copies its band, or else reads it in place.
  bool stages = true;
  /// In a band. It is read again for each strip, and its outputs are written a strip at a time.
  int64_t most_rows;
  /// Whether a worker keeps what it has staged for its next task.
  bool keeps_band = false;
};

/// A task is one band of lines times one slice of strips. Tasks are numbered slice by slice, so that a
/// worker's share keeps one slice of the weights in its L2 cache while the bands pass by.
struct WorkSplit {
  int64_t bands = 1;
  int64_t slices = 1;
};

WorkSplit split_work(const Workload& load, int workers);

}  // namespace octavo::cpu
