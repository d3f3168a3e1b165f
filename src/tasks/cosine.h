#pragma once

#include "octavo/tensor.h"

namespace octavo::tasks {

/// Of the angle between two tensors of one size, taken as vectors. It is 1 if both are zero, and 0 if only
/// one is, or if either is not finite.
double cosine_of(const Tensor& first, const Tensor& second);

}  // namespace octavo::tasks
