#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "base/file.h"
#include "octavo/tensor.h"

// Tensors whose elements lie outside the ONNX message, which cannot exceed 2 GiB.

namespace octavo::onnx {

/// Gives the bytes at a location, which last until the next call. Empty for a model that may have none.
using ExternalData = std::function<Bytes(const std::string& location)>;

/// The files in the folder of the model at `path`, and no others.
ExternalData files_beside(const std::string& path);

struct ExternalPlace {
  std::string location;
  uint64_t offset = 0;
};

/// Keeps a tensor's elements, and says where. With an empty location, they stay in the message.
using ExternalStore = std::function<ExternalPlace(const Tensor&)>;

/// A model with more bytes of constants has them stored outside. The rest of the 2 GiB is left for its nodes.
inline constexpr size_t kMostInlineBytes = size_t{1984} << 20;

}  // namespace octavo::onnx
