#include "backends/cpu/platform/caches.h"

#include <unistd.h>

#include <algorithm>

#include "backends/cpu/routines.h"

namespace octavo::cpu {

int64_t l2_cache_bytes() {
  constexpr int64_t kLeast = 256 << 10, kMost = 2 << 20;
#ifdef _SC_LEVEL2_CACHE_SIZE
  static const int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
  if (bytes > 0) return std::clamp(bytes, kLeast, kMost);
#endif
  return 2 * kLeast;
}

bool is_amd() {
#if defined(__x86_64__)
  return __builtin_cpu_is("amd");
#else
  return false;
#endif
}

// AMD's L2 keeps up with the multipliers, so short chunks would only cost the storing of their sums.
int64_t weight_chunk_bytes() { return is_amd() ? l2_cache_bytes() / 2 : kLeastChunkBytes; }

}  // namespace octavo::cpu
