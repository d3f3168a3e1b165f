#pragma once

#include "tasks/ratio_meter.h"
#include "tasks/task_meter.h"

// A choice of class is kept if the model makes the reference's, or one that the reference scores almost as
// high: any noise at all decides a near tie anew.

namespace octavo::tasks {

/// Adds one sample's row of class scores. Returns the reference's choice.
int64_t count_kept_class(const SampleOutput& output, RatioMeter& kept);

/// Whether one sample's pixel map is a single plane that says yes or no, as probabilities or as logits.
bool is_binary_mask(const Tensor& plane);

/// Adds one sample's scores for each pixel. Pixels that both sides give to the commonest class are left out,
/// or the background would hide the loss of every small object.
void count_kept_pixels(const SampleOutput& output, RatioMeter& kept);

}  // namespace octavo::tasks
