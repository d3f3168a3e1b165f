#pragma once

#include <cstdint>

namespace octavo::bench {

/// The calls so far, by any thread or library of this process, that took memory from glibc's heap.
int64_t allocation_count();

}  // namespace octavo::bench
