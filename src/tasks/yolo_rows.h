#pragma once

#include "tasks/detections.h"
#include "tasks/rows.h"

namespace octavo::tasks {

/// The layout, if the output at `position` holds rows as any YOLO writes them.
std::optional<DetectionLayout> match_yolo_rows(const ScoredSample& sample, size_t position);

/// The layout with its rows and grids for an input of that frame, if rows of that number and width fit it.
std::optional<runtime::CandidateLayout> fit_candidates(runtime::CandidateLayout layout, int64_t rows,
                                                       int64_t width, const data::Frame& frame);

}  // namespace octavo::tasks
