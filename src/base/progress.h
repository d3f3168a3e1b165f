#pragma once

#include <cstdint>
#include <string>

#include "base/stopwatch.h"

namespace octavo {

/// A progress bar on standard error. It shows only on a terminal, and only once the work has proved long.
class Progress {
 public:
  Progress(std::string label, int64_t total);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void advance(int64_t count = 1);
  void set_label(std::string label) { label_ = std::move(label); }

 private:
  std::string label_;
  int64_t total_;
  int64_t done_ = 0;
  bool enabled_;
  bool drawn_ = false;
  Stopwatch clock_;
  double next_draw_seconds_ = 0.3;
};

}  // namespace octavo
