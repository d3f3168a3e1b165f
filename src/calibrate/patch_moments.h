#pragma once

#include <span>
#include <vector>

#include "calibrate/statistics.h"
#include "ir/layer.h"

namespace octavo::calibrate {

/// Second moments of the patches that a convolution multiplies by its weights, from a sample of them. Only
/// blocks on the diagonal are kept, each of neighbouring channels with all their taps: the rest would cost
/// far more time and memory than it returns.
class PatchMoments {
 public:
  struct Block {
    int64_t first_channel = 0;
    /// Channels times taps; entries are ordered by channel, then by tap.
    int64_t size = 0;
    /// Sums of products, size x size, in the lower triangle. Some spare values follow.
    std::vector<float> products;
  };

  /// `geometry` must not be transposed. About `patches_per_sample` patches are drawn from each sample.
  PatchMoments(const ir::ConvGeometry& geometry, int64_t patches_per_sample);

  /// `rows` are the layer's input under `geometry`, which may differ from the constructor's in batch and
  /// size.
  void add(const Rows& rows, const ir::ConvGeometry& geometry);

  std::span<const Block> blocks() const { return blocks_; }
  int64_t patches() const { return patches_; }

 private:
  std::vector<Block> blocks_;
  int64_t patches_per_sample_;
  int64_t patches_ = 0;
};

}  // namespace octavo::calibrate
