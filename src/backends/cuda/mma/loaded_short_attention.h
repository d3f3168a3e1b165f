#pragma once

#include <optional>

#include "backends/cuda/loaded_attention.h"
#include "backends/cuda/mma/short_attention.h"

namespace octavo::cuda {

/// Nothing unless the layer is attention whose rows of scores fit in registers.
std::optional<ShortAttentionForm> short_attention_form(const LayerCursor& cursor);

/// Such a layer on the device, with its constant masks summed. Its items, which LoadedAttention calls blocks,
/// have at most `rounds` tiles of queries each.
class LoadedShortAttention {
 public:
  LoadedShortAttention(const LayerCursor& cursor, runtime::WeightCache& cache, const ShortAttentionForm& form,
                       int rounds);

  unsigned blocks() const { return attention_.blocks(); }
  int rounds() const { return attention_.args.rounds; }
  ShortAttentionArgs bind(const runtime::Launch& launch) const {
    return {attention_.bind(launch), bias_.data<float>(), classes_.data<int64_t>()};
  }

 private:
  LoadedAttention attention_;
  runtime::Buffer bias_, classes_;
};

}  // namespace octavo::cuda
