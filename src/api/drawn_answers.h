#pragma once

#include "octavo/report.h"

namespace octavo::api {

/// A few of the pictures in `data`, with what each of two detectors or segmenters finds in them.
std::vector<DrawnAnswers> draw_answers(const ComparedSide& baseline, const ComparedSide& subject,
                                       const DataOptions& data, const DeviceOptions& device);

}  // namespace octavo::api
