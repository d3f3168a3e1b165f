#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

namespace octavo {

/// Returns the end of the copy. GCC 12's std::ranges::copy takes constant bytes one at a time, at a tenth of
/// this speed.
inline std::byte* copy_bytes(std::span<const std::byte> from, std::byte* to) {
  return std::copy_n(from.data(), from.size(), to);
}

}  // namespace octavo
