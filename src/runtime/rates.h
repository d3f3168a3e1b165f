#pragma once

#include <optional>

namespace octavo::runtime {

inline constexpr int kMostBranches = 8;

/// What a back end's kernels commonly sustain. These are stated and never measured, so that an estimate is
/// the same in every run. The defaults are those of plain loops on the host.
struct Rates {
  /// Multiply-accumulates in a millisecond, by the type of the factors.
  double int8_macs = 1e7, fp16_macs = 1e7, fp32_macs = 1e7;
  /// Results finished in a millisecond, by an epilogue or by the few operations of an elementwise layer.
  double elements = 1e6;
  /// Bytes read or written in a millisecond.
  double bytes = 2e7;
  /// What an ordinary kernel takes, however little work it has.
  double launch_ms = 0.002;

  /// How many chains of steps may run side by side, up to kMostBranches.
  int branches = 1;
  /// What it costs a step to wait for one of another branch.
  double handover_ms = 0;
  /// A step that takes longer keeps the whole device busy.
  double filling_ms = 0;
};

/// What a tactic knows of its own time, and its layers do not tell.
struct Effort {
  /// The time if memory were no limit, with partly filled tiles and idle multiprocessors counted.
  std::optional<double> compute_ms;
  /// In units of Rates::launch_ms. A kernel with no pipeline to fill counts as less than one.
  double launches = 1;
  /// How often the results cross memory: three times if a second pass finishes them.
  int result_passes = 1;
};

/// What a GPU kernel's block takes of a multiprocessor, and how many are planned to share one.
struct Footprint {
  int threads = 0, shared_bytes = 0, blocks = 1;
};

}  // namespace octavo::runtime
