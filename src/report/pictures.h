#pragma once

#include <optional>

#include "octavo/compare.h"

namespace octavo::report {

/// An output that is an image, as PNG files.
struct OutputPictures {
  std::string baseline;
  std::string subject;
  /// White where the two differ by `full_difference` or more, in any channel.
  std::string difference;
  double full_difference = 0;
};

/// Of its first sample, or the middle of that if it is large. Nothing if it is no grey or colour image.
std::optional<OutputPictures> pictures_of(const OutputComparison& output);

}  // namespace octavo::report
