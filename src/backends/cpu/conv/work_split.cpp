#include "backends/cpu/conv/work_split.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/platform/caches.h"
#include "base/arithmetic.h"

namespace octavo::cpu {
namespace {

// A rough time for the slowest worker, in units of one row times one byte of weights.
double estimated_time(const Workload& load, WorkSplit split, int workers) {
  // What it costs to bring a byte into a core, to stage one, and to start a task.
  constexpr double kFetch = 32, kStage = 16, kTask = 40'000;
  const auto rows = static_cast<double>(ceil_div(load.lines, split.bands) * load.line_rows);
  const double weights =
      static_cast<double>(load.weight_bytes * ceil_div(load.strips, split.slices)) / load.strips;
  const int64_t tasks = ceil_div(split.bands * split.slices, workers);
  const double mean =
      static_cast<double>(load.lines * load.line_rows) * load.weight_bytes / (split.bands * split.slices);
  const double input = rows * load.row_bytes;
  const auto fetches =
      static_cast<double>(2 * weights > l2_cache_bytes() ? tasks : ceil_div(tasks, split.bands));
  // A worker that is held up leaves the others waiting for part of its last task.
  const double straggle = workers > 1 ? rows * weights / 4 : 0;
  const int64_t stagings = load.keeps_band && split.bands == 1 ? 1 : tasks;
  const double reads = load.stages ? stagings * (kFetch + kStage) : std::min(tasks, split.bands) * kFetch;
  return rows * weights + (tasks - 1) * mean + straggle + fetches * weights * kFetch + reads * input +
         tasks * kTask;
}

}  // namespace

WorkSplit split_work(const Workload& load, int workers) {
  const int64_t band_rows = std::min(
      std::max<int64_t>(l2_cache_bytes() / 4 / std::max<int64_t>(load.row_bytes, 1), 48), load.most_rows);
  const int64_t fewest_bands = ceil_div(load.lines, std::max<int64_t>(band_rows / load.line_rows, 1));
  WorkSplit best{fewest_bands, 1};
  double best_time = INFINITY;
  for (int64_t slices = 1; slices <= load.strips; slices += std::max<int64_t>(slices / 16, 1)) {
    for (int64_t bands = fewest_bands; bands <= std::min(load.lines, fewest_bands + 4 * workers); ++bands) {
      const double time = estimated_time(load, {bands, slices}, workers);
      if (time < best_time) best_time = time, best = {bands, slices};
    }
  }
  return best;
}

}  // namespace octavo::cpu
