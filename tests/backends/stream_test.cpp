#include <algorithm>

#include "backends/under_test.h"

namespace octavo::test {
namespace {

using Block = std::vector<std::byte>;

Block noise(size_t size, Random& random) {
  Block bytes(size);
  for (std::byte& value : bytes) value = static_cast<std::byte>(random.bits());
  return bytes;
}

// The pieces have any number, size and alignment, and some are on the device already.
TEST_P(EachBackend, UploadsTogetherWriteTheirOwnBytesAndNoOthers) {
  constexpr size_t kRoom = 12000, kMostPieces = 20;
  Random random(1);
  const auto stream = backend->open_stream();
  for (const size_t most_bytes : {size_t{9}, size_t{700}, kRoom - 16}) {
    for (size_t count = 0; count <= kMostPieces; ++count) {
      Block expected = noise(kRoom * kMostPieces, random), found(expected.size());
      const Block source = noise(expected.size(), random);
      const runtime::Buffer target = backend->allocate(expected.size()), stored = backend->store(source);
      stream->upload(target.data(), expected);
      stream->synchronize();

      std::vector<runtime::Upload> uploads;
      for (size_t i = 0; i < count; ++i) {
        const size_t at = i * kRoom + (i % 2 ? random.bits() % 16 : 0), size = random.bits() % most_bytes;
        uploads.push_back({target.data() + at, {(i % 5 == 4 ? stored.data() : source.data()) + at, size}});
        std::copy_n(&source[at], size, &expected[at]);
      }
      // The second call finds the first one's memory still in use.
      const size_t early = count % 3 == 0 ? count / 2 : count;
      stream->upload_together(std::span(uploads).first(early));
      stream->upload_together(std::span(uploads).subspan(early));
      stream->download(found, target.data());
      stream->synchronize();
      ASSERT_TRUE(found == expected) << count << " pieces of under " << most_bytes << " bytes";
    }
  }
}

}  // namespace
}  // namespace octavo::test
