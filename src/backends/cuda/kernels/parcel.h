#pragma once

#include <cstddef>

#include "backends/cuda/kernels/common.h"

namespace octavo::cuda {

/// Small uploads that travel as a kernel's parameter. One launch costs about what one copy does.
struct Parcel {
  /// Together they fill the 4 KB of parameters that every driver allows.
  static constexpr int kMostPieces = 8, kBytes = 3968, kAlignment = 16;

  struct Piece {
    std::byte* destination;
    int offset, size;
  };

  Piece pieces[kMostPieces];
  alignas(kAlignment) std::byte bytes[kBytes];
};

/// It takes a block of kItemThreads for each piece.
KernelEntry<Parcel> unpack_kernel();

}  // namespace octavo::cuda
