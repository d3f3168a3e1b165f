#pragma once

#include "passes/sweep.h"

namespace octavo::passes {

/// x * factor + offset, for each channel.
struct ChannelAffine {
  std::vector<double> factor;
  std::vector<double> offset;
};

/// Composes a BatchNormalization onto `affine`. False unless its parameters are constants of that size.
bool append_batch_norm(const Node& node, const Sweep& sweep, ChannelAffine& affine);

}  // namespace octavo::passes
