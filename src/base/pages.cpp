#include "base/pages.h"

#include <sys/mman.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>

namespace octavo {

#ifdef __SANITIZE_ADDRESS__

// AddressSanitizer guards only what malloc gives.
std::shared_ptr<std::byte> allocate_lasting(size_t bytes, size_t alignment) {
  void* memory = nullptr;
  if (posix_memalign(&memory, alignment, bytes) != 0) return nullptr;
  if (bytes >= kLeastMappedBytes) std::memset(memory, 0, bytes);
  return {static_cast<std::byte*>(memory), std::free};
}

#else

std::shared_ptr<std::byte> allocate_lasting(size_t bytes, size_t alignment) {
  if (bytes < kLeastMappedBytes) {
    // Before glibc 2.38, posix_memalign could not use a freed block again for the same request.
    size_t space = bytes + alignment;
    void* start = std::malloc(space);
    if (!start) return nullptr;
    const std::shared_ptr<void> block(start, std::free);
    return {block, static_cast<std::byte*>(std::align(alignment, bytes, start, space))};
  }
  if (bytes > PTRDIFF_MAX) return nullptr;
  // Kernels stride through large buffers, and with small pages they would miss the TLB as they go. The slack
  // that aligns a block for huge ones is never touched, and so takes no memory.
  constexpr size_t kHugePage = size_t{2} << 20;
  const size_t slack = bytes >= kHugePage ? kHugePage : 0, size = bytes + slack;
  // A smaller block is about to be filled, and its pages cost less all at once than by a fault for each.
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | (slack > 0 ? 0 : MAP_POPULATE);
  void* const mapping = mmap(nullptr, size, PROT_READ | PROT_WRITE, flags, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  void* start = mapping;
  if (size_t space = size; slack > 0)
    madvise(std::align(kHugePage, bytes, start, space), bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  return {static_cast<std::byte*>(start), [mapping, size](std::byte* /*start*/) { munmap(mapping, size); }};
}

#endif

}  // namespace octavo
