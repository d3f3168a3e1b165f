// A YOLO gives a row for each candidate: a box, then its scores, then any extras. Some have chosen among
// their candidates already, and give final rows: a box, one score, a class, and the extras.

#include "tasks/yolo_rows.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/arithmetic.h"
#include "base/error.h"

namespace octavo::tasks {
namespace {

using ExtraKind = RowExtras::Kind;

using runtime::CandidateLayout, runtime::TurnedBox;

// Few rows score anything, so this pass, in the order of memory, is most of the work.
std::vector<float> best_scores(const CandidateLayout& layout, const Rows& rows) {
  std::vector<float> best(rows.count);
  for (int64_t c = 0; layout.by_column && c < layout.classes; ++c)
    std::ranges::transform(best, rows[layout.first_class() + c], best.begin(),
                           [](float a, float b) { return std::max(a, b); });
  for (int64_t row = 0; !layout.by_column && row < rows.count; ++row)
    best[row] = layout.best_score(rows, row);
  return best;
}

Detections decode_candidates(const CandidateLayout& first, const Tensor& output, const data::Frame& frame,
                             const DetectionFilter& filter) {
  const Rows rows(output, first.by_column);
  const std::optional<CandidateLayout> layout = fit_candidates(first, rows.count, rows.width, frame);
  if (!layout) fail_input("{} rows of {} do not fit the first sample's layout", rows.count, rows.width);
  const double least = filter.least_candidate_score(layout->is_oriented);
  const std::vector<float> best = best_scores(*layout, rows);
  Detections candidates;
  for (int64_t row = 0; row < rows.count; ++row) {
    if (!(best[row] > least)) continue;
    const data::Box box = layout->box_of(rows, row, row);
    layout->each_class(
        rows, row, best[row], least, filter.is_multi_label,
        [&](int64_t category, float score) { candidates.push_back({box, category, score, row}); });
  }
  if (!layout->is_oriented) return suppress_overlaps(std::move(candidates), filter);
  return suppress_oriented(
      std::move(candidates), [&](int64_t row) { return TurnedBox::of(rows, row); }, filter);
}

std::optional<DetectionLayout> match_final_rows(const ScoredSample& sample, size_t position,
                                                const RowExtras& extras) {
  const Rows first(sample.outputs[position].trusted());
  const auto is_whole = [](float value) { return value >= 0 && value == std::floor(value); };
  const int64_t width = 6 + extras.count;
  if (first.width != width || !first.all(4, 5, is_fraction) || !first.all(5, 6, is_whole))
    return std::nullopt;
  // Ultralytics' RT-DETR gives a centre and a size in 0..1. Of any other model, nothing says what such
  // numbers are.
  const bool is_relative = sample.notes && sample.notes->head == "RTDETRDecoder";
  if (!is_relative && first.all(0, 4, is_fraction) && !first.all(0, 4, is_whole)) return std::nullopt;

  const auto box_of = [=](const Rows& rows, int64_t i, const data::Frame& frame) {
    const auto row = rows[i];
    if (extras.kind == ExtraKind::Angle) return TurnedBox::of(rows, i).bounds();
    return is_relative ? relative_box(row, frame) : data::Box{row[0], row[1], row[2], row[3]};
  };
  const auto decode = [=](std::span<const Tensor> outputs, const data::Frame& frame, const DetectionFilter&) {
    const Rows rows(outputs[0]);
    if (rows.width != width) fail_input("rows of {} do not fit the first sample's layout", rows.width);
    Detections found;
    found.reserve(rows.count);
    for (int64_t i = 0; i < rows.count; ++i)
      found.push_back({box_of(rows, i, frame), std::lround(rows[i][5]), rows[i][4], i});
    return found;
  };
  return DetectionLayout{{position}, 0, true, decode, extras};
}

// Candidates far outnumber classes, which tells the way round.
Rows candidate_rows(const Tensor& tensor) { return Rows(tensor, tensor.dim(-2) < tensor.dim(-1)); }

std::optional<DetectionLayout> match_candidates(const ScoredSample& sample, size_t position,
                                                const RowExtras& extras) {
  const Rows rows = candidate_rows(sample.outputs[position].trusted());
  const int64_t classes = rows.width - extras.count - (rows.by_column ? 4 : 5);
  if (classes < 1 || !rows.all(4, rows.width - extras.count, is_fraction) || rows.all(0, 4, is_fraction))
    return std::nullopt;
  double mean_x = 0;
  for (int64_t i = 0; i < rows.count; ++i) mean_x += rows.at(i, 0) / static_cast<double>(rows.count);
  const bool on_grids = mean_x < static_cast<double>(sample.frame.columns.extent) / 8;
  const CandidateLayout layout{classes, extras.count, rows.by_column, extras.kind == ExtraKind::Angle,
                               on_grids};
  if (on_grids && (extras.count > 0 || !fit_candidates(layout, rows.count, rows.width, sample.frame)))
    return std::nullopt;
  const auto decode = [=](std::span<const Tensor> outputs, const data::Frame& frame,
                          const DetectionFilter& filter) {
    return decode_candidates(layout, outputs[0], frame, filter);
  };
  return DetectionLayout{{position}, classes, false, decode, extras, rows.by_column, layout};
}

// Without metadata, the extras begin at the first field that cannot be a score.
std::optional<RowExtras> guess_extras(const Rows& rows) {
  int64_t first = 4;
  while (first < rows.width && rows.all(first, first + 1, is_fraction)) ++first;
  const int64_t count = rows.width - first;
  if (!rows.by_column || count <= 0) return std::nullopt;
  const auto is_angle = [](float value) { return std::abs(value) <= std::numbers::pi; };
  if (count == 1)
    return rows.all(first, first + 1, is_angle) ? std::optional(RowExtras{ExtraKind::Angle, 1})
                                                : std::nullopt;
  bool has_scores = count % 3 == 0;
  for (int64_t field = first + 2; has_scores && field < rows.width; field += 3)
    has_scores = rows.all(field, field + 1, is_fraction);
  if (!has_scores && count % 2 != 0) return std::nullopt;
  return RowExtras{ExtraKind::Keypoints, count, has_scores ? 3 : 2};
}

// What the rows may end in, the likeliest first.
std::vector<RowExtras> possible_extras(const ScoredSample& sample, size_t position) {
  const ModelNotes* notes = sample.notes;
  if (notes && notes->task == "obb") return {{ExtraKind::Angle, 1}};
  if (notes && notes->keypoints > 0)
    return {{ExtraKind::Keypoints, notes->keypoints * notes->keypoint_width, notes->keypoint_width}};
  std::vector<RowExtras> possible(1);
  for (size_t i = 0; i < sample.outputs.size(); ++i) {
    const Tensor& planes = sample.outputs[i].trusted();
    if (is_float(planes.type()) && planes.rank() == 4 && planes.dim(0) == 1 && planes.size() > 0)
      possible.push_back({.kind = ExtraKind::Mask, .count = planes.dim(1), .prototypes = i});
  }
  if (const auto guess = guess_extras(candidate_rows(sample.outputs[position].trusted())))
    possible.push_back(*guess);
  return possible;
}

}  // namespace

std::optional<DetectionLayout> match_yolo_rows(const ScoredSample& sample, size_t position) {
  if (!Rows::fit(sample.outputs[position].trusted())) return std::nullopt;
  for (const RowExtras& extras : possible_extras(sample, position)) {
    if (auto layout = match_final_rows(sample, position, extras)) return layout;
    if (auto layout = match_candidates(sample, position, extras)) return layout;
  }
  return std::nullopt;
}

std::optional<CandidateLayout> fit_candidates(CandidateLayout layout, int64_t rows, int64_t width,
                                              const data::Frame& frame) {
  if (width != layout.width()) return std::nullopt;
  layout.rows = rows;
  if (!layout.on_grids) return layout;
  for (int level = 0; level < CandidateLayout::kMostGrids && rows > 0; ++level) {
    const int64_t stride = int64_t{8} << level, across = ceil_div(frame.columns.extent, stride);
    layout.grids[level] = {stride, across, ceil_div(frame.rows.extent, stride) * across};
    rows -= layout.grids[level].cells;
  }
  return rows == 0 ? std::optional(layout) : std::nullopt;
}

}  // namespace octavo::tasks
