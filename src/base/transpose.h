#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <utility>

namespace octavo {

/// Transposes squares whose rows are 16 bytes, the vector that every CPU has.
template <class T>
class Transposer {
 public:
  static constexpr int64_t kSide = 16 / sizeof(T);

  /// Reads `rows` rows, at most kSide, and writes a whole square, in which the last of them is repeated.
  static void transpose(const T* from, int64_t from_step, int64_t rows, T* to, int64_t to_step) {
    Vector square[kSide];
    for (int64_t i = 0; i < kSide; ++i)
      std::memcpy(&square[i], from + std::min(i, rows - 1) * from_step, sizeof(Vector));
    // Each round rotates the bits of an element's position by one, until row and column have changed places.
    for (int64_t round = 1; round < kSide; round *= 2) {
      Vector next[kSide];
      for (int64_t i = 0; i < kSide / 2; ++i) {
        next[2 * i] = zip<0>(square[i], square[i + kSide / 2], std::make_index_sequence<kSide>());
        next[2 * i + 1] = zip<kSide / 2>(square[i], square[i + kSide / 2], std::make_index_sequence<kSide>());
      }
      for (int64_t i = 0; i < kSide; ++i) square[i] = next[i];
    }
    for (int64_t i = 0; i < kSide; ++i) std::memcpy(to + i * to_step, &square[i], sizeof(Vector));
  }

 private:
  using Vector [[gnu::vector_size(16)]] = T;

  template <size_t kFirst, size_t... kIndex>
  static Vector zip(Vector a, Vector b, std::index_sequence<kIndex...>) {
    return __builtin_shufflevector(a, b, (kFirst + kIndex / 2 + kIndex % 2 * kSide)...);
  }
};

}  // namespace octavo
