#pragma once

#include <cstddef>

#include "backends/cuda/kernels/common.h"

namespace octavo::cuda {

/// Small uploads that one kernel delivers, since a launch costs about what one copy does. They travel as its
/// parameter, or if they are too large for that, it reads them from a tray in pinned host memory.
struct Parcel {
  /// Together they fill the 4 KB of parameters that every driver allows.
  static constexpr int kMostPieces = 8, kBytes = 3952, kAlignment = 16;
  /// Enough for the three inputs of 2,048 tokens.
  static constexpr int kTrayBytes = 1 << 16;
  /// A thread reads once, as each read of the tray crosses the bus.
  static constexpr int kBlockBytes = kItemThreads * kAlignment;

  struct Piece {
    std::byte* destination;
    int offset, size;
  };

  Piece pieces[kMostPieces];
  /// Null if the pieces are in `bytes`.
  const std::byte* tray;
  alignas(kAlignment) std::byte bytes[kBytes];
};

/// Its blocks have kItemThreads. Along x there is one for each piece, and along y one for every kBlockBytes.
KernelEntry<Parcel> unpack_kernel();

}  // namespace octavo::cuda
