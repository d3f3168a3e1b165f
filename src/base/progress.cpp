#include "base/progress.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "base/forecast.h"
#include "base/interrupt.h"
#include "base/log.h"
#include "base/scoped.h"

namespace octavo {
namespace {

std::string job_text(double share, double phase_seconds) {
  Forecast* const* forecast = Scoped<Forecast*>::current();
  const std::optional<double> foreseen = forecast ? (*forecast)->seconds_left(share) : std::nullopt;
  if (!foreseen) return "";
  const double seconds = std::max(*foreseen, phase_seconds);
  return seconds < 90 ? fmt::format(", about {:.0f} s in all", seconds)
                      : fmt::format(", about {:.0f} min in all", seconds / 60);
}

}  // namespace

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

  constexpr int64_t kWidth = 16;
  const auto filled = static_cast<size_t>(kWidth * done_ / total_);
  const double seconds_left = elapsed * static_cast<double>(total_ - done_) / static_cast<double>(done_);
  std::string line = fmt::format("\r\033[K{} [{:<{}}] {}/{}, {:.0f} s left", label_, std::string(filled, '#'),
                                 kWidth, done_, total_, seconds_left);
  line += job_text(static_cast<double>(done_) / static_cast<double>(total_), seconds_left);
  std::fputs(line.c_str(), stderr);
  drawn_ = true;
}

}  // namespace octavo
