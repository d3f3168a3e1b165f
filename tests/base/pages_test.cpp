#include "base/pages.h"

#include <algorithm>
#include <cstdint>

#include "support/checks.h"

namespace octavo::test {

TEST(LastingMemory, IsAlignedAndWritableToItsEndAtEverySize) {
  for (const size_t bytes : {1, 65535, 65536, (2 << 20) - 1, 2 << 20, (4 << 20) + 1}) {
    const auto first = allocate_lasting(bytes, 256), second = allocate_lasting(bytes, 256);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(first.get()) % 256, 0);
    std::fill_n(first.get(), bytes, std::byte{1});
    std::fill_n(second.get(), bytes, std::byte{2});
    EXPECT_EQ(std::count(first.get(), first.get() + bytes, std::byte{1}), bytes);
  }
}

}  // namespace octavo::test
