#include "base/progress.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "base/interrupt.h"
#include "base/log.h"

namespace octavo {

Progress::Progress(std::string label, int64_t total)
    : label_(std::move(label)),
      total_(total),
      enabled_(total > 0 && verbosity() >= Verbosity::Normal && isatty(STDERR_FILENO)) {}

Progress::~Progress() {
  if (drawn_) std::fputs("\r\033[K", stderr);
}

void Progress::advance(int64_t count) {
  allow_interrupt();
  done_ = std::min(done_ + count, total_);
  const double elapsed = clock_.seconds();
  if (!enabled_ || done_ == 0 || elapsed < next_draw_seconds_) return;
  next_draw_seconds_ = elapsed + 0.1;

  constexpr int64_t kWidth = 24;
  const auto filled = static_cast<size_t>(kWidth * done_ / total_);
  const double seconds_left = elapsed * static_cast<double>(total_ - done_) / static_cast<double>(done_);
  const std::string line = fmt::format("\r\033[K{} [{:<{}}] {}/{}, {:.0f} s left", label_,
                                       std::string(filled, '#'), kWidth, done_, total_, seconds_left);
  std::fputs(line.c_str(), stderr);
  drawn_ = true;
}

}  // namespace octavo
