#pragma once

#include <cstddef>
#include <memory>

// Memory for what lives as long as an engine. glibc's malloc is a poor home for it: once it has seen a large
// block freed, it serves that size from the arena of each thread, and keeps it there. A server that loads its
// models again, on whichever thread is idle, would end with the room for them all in every arena.

namespace octavo {

/// A block of this size or more comes straight from the system, zeroed, and goes back to it when it is freed.
inline constexpr size_t kLeastMappedBytes = size_t{64} << 10;

/// `alignment` is a power of two, and at most a page. Null if there is not enough.
std::shared_ptr<std::byte> allocate_lasting(size_t bytes, size_t alignment);

/// While one is Scoped, the thread's large tensors are such blocks too. Those of a run are not: they come and
/// go so often that malloc does well to keep their room.
struct LastingTensors {};

}  // namespace octavo
