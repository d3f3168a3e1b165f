#pragma once

#include "data/datasets/batches.h"

namespace octavo::tasks {

/// One sample's part of an output, less the tokens that the batch's attention mask marks as padding. Nobody
/// reads those, and no range is fitted to suit them.
Tensor unpadded_part(const Tensor& output, const data::Batch& batch, int64_t sample);

}  // namespace octavo::tasks
