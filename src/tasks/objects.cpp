#include "tasks/objects.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "runtime/picture_device.h"
#include "tasks/overlay.h"
#include "tasks/rows.h"

namespace octavo::tasks {
namespace {

struct SourcePoint {
  SourcePoint(double input_x, double input_y, const data::Frame& frame, bool clips)
      : x(source_position(frame.columns, input_x)), y(source_position(frame.rows, input_y)) {
    if (!clips) return;
    x = std::clamp(x, 0.0, static_cast<double>(frame.columns.source));
    y = std::clamp(y, 0.0, static_cast<double>(frame.rows.source));
  }

  double x, y;
};

// A stretch that differs by axis makes a parallelogram. This keeps its sides, and the direction of the first.
DetectedObject::OrientedBox oriented_in_source(const runtime::TurnedBox& box, const data::Frame& frame) {
  const double cos = std::cos(box.angle), sin = std::sin(box.angle), x = 1 / frame.columns.scale,
               y = 1 / frame.rows.scale;
  return {source_position(frame.columns, box.centre_x), source_position(frame.rows, box.centre_y),
          box.width * std::hypot(cos * x, sin * y), box.height * std::hypot(sin * x, cos * y),
          std::atan2(sin * y, cos * x)};
}

std::vector<DetectedObject::Keypoint> keypoints_of(const Rows& rows, int64_t row, const RowExtras& extras,
                                                   const data::Frame& frame, bool clips) {
  std::vector<DetectedObject::Keypoint> points;
  for (int64_t field = rows.width - extras.count; field < rows.width; field += extras.keypoint_width) {
    const SourcePoint point(rows.at(row, field), rows.at(row, field + 1), frame, clips);
    points.push_back({point.x, point.y, extras.keypoint_width == 3 ? rows.at(row, field + 2) : 1});
  }
  return points;
}

// Along one axis: the picture's pixels that a box covers, and where each lies among the prototypes' pixels.
struct MaskAxis {
  struct Tap {
    int64_t before, after;
    float weight;
  };

  MaskAxis(const data::FrameAxis& axis, double start, double length, int64_t size) {
    const auto pixel = [&](double position) {
      return static_cast<int64_t>(std::clamp(std::ceil(position), 0.0, static_cast<double>(axis.source)));
    };
    first = pixel(start);
    const double ratio = static_cast<double>(size) / static_cast<double>(axis.extent);
    const auto among_prototypes = [&](double position) {
      return (position * axis.scale + axis.offset) * ratio;
    };
    // Those that lie wholly in a letterbox's padding say nothing of the picture's edge.
    const auto last = static_cast<double>(size - 1),
               low = std::clamp(std::floor(among_prototypes(0) + 1e-6), 0.0, last);
    const double high =
        std::clamp(std::ceil(among_prototypes(static_cast<double>(axis.source)) - 1e-6) - 1, low, last);
    for (int64_t i = first; i < pixel(start + length); ++i) {
      const double at = std::clamp(among_prototypes(static_cast<double>(i) + 0.5) - 0.5, low, high);
      taps.push_back({static_cast<int64_t>(at), static_cast<int64_t>(std::ceil(at)),
                      static_cast<float>(at - std::floor(at))});
    }
  }

  int64_t first;
  std::vector<Tap> taps;
};

// A mask is a weighted sum of the prototypes, enlarged and cut at 0. Only the part under the box is computed.
DetectedObject::Mask mask_of(const Rows& rows, int64_t row, const Tensor& prototypes,
                             const DetectedObject::Box& box, const data::Frame& frame) {
  const int64_t planes = prototypes.dim(1), height = prototypes.dim(2), width = prototypes.dim(3);
  const MaskAxis down(frame.rows, box.y, box.height, height), across(frame.columns, box.x, box.width, width);
  Tensor pixels(DType::Bool, {std::ssize(down.taps), std::ssize(across.taps)});
  if (pixels.size() == 0) return {across.first, down.first, pixels};

  const int64_t top = down.taps.front().before, left = across.taps.front().before;
  const int64_t lines = down.taps.back().after + 1 - top, columns = across.taps.back().after + 1 - left;
  std::vector<float> logits(lines * columns);
  for (int64_t plane = 0; plane < planes; ++plane) {
    const float weight = rows.at(row, rows.width - planes + plane);
    for (int64_t y = 0; y < lines; ++y) {
      const float* line = &prototypes.values<float>()[(plane * height + top + y) * width + left];
      for (int64_t x = 0; x < columns; ++x) logits[y * columns + x] += weight * line[x];
    }
  }
  const auto mix = [](float a, float b, float weight) { return a + (b - a) * weight; };
  std::vector<float> line(columns);
  bool* next = pixels.values<bool>().data();
  for (const MaskAxis::Tap& y : down.taps) {
    for (int64_t x = 0; x < columns; ++x)
      line[x] = mix(logits[(y.before - top) * columns + x], logits[(y.after - top) * columns + x], y.weight);
    for (const MaskAxis::Tap& x : across.taps)
      *next++ = mix(line[x.before - left], line[x.after - left], x.weight) > 0;
  }
  return {across.first, down.first, pixels};
}

std::vector<DetectedObject> objects_of(const Detections& found, const Rows& rows,
                                       const Tensor& given_prototypes, const data::Frame& frame,
                                       const RowExtras& extras, bool clips) {
  using enum RowExtras::Kind;
  const Tensor prototypes = extras.kind == Mask ? cast(given_prototypes, DType::Float32) : Tensor();
  if (prototypes && (prototypes.rank() != 4 || prototypes.dim(1) != extras.count || prototypes.size() == 0))
    fail_input("the masks' prototypes do not fit the first sample's layout");

  std::vector<DetectedObject> objects;
  for (const Detection& one : found) {
    // A model that gives a fixed number of detections fills up with zeros.
    if (one.score <= 0) break;
    DetectedObject& object =
        objects.emplace_back(DetectedObject{.class_index = one.category, .score = one.score});
    const SourcePoint first(one.box.left, one.box.top, frame, clips),
        last(one.box.right, one.box.bottom, frame, clips);
    object.box = {first.x, first.y, std::max(last.x - first.x, 0.0), std::max(last.y - first.y, 0.0)};
    if (extras.kind == Angle)
      object.oriented_box = oriented_in_source(runtime::TurnedBox::of(rows, one.row), frame);
    if (extras.kind == Keypoints) object.keypoints = keypoints_of(rows, one.row, extras, frame, clips);
    if (extras.kind == Mask) object.mask = mask_of(rows, one.row, prototypes, object.box, frame);
  }
  return objects;
}

}  // namespace

std::vector<DetectedObject> objects_in(const ScoredSample& sample, const DetectionLayout& layout,
                                       const DetectionFilter& filter) {
  const Detections found = layout.read(sample, &SampleOutput::actual, filter);
  return objects_of(found, Rows(sample.outputs[layout.outputs[0]].actual, layout.by_column),
                    sample.outputs[layout.extras.prototypes].actual, sample.frame, layout.extras,
                    filter.clips);
}

std::vector<DetectedObject> objects_in(const KeptRows& kept, const data::Frame& frame,
                                       const RowExtras& extras, bool clips) {
  using enum runtime::Suppression::Field;
  const Rows rows(kept.rows);
  Detections found;
  for (int64_t i = 0; i < rows.count; ++i)
    found.push_back({kept.layout.box_of(rows, i, std::lround(rows.at(i, kRow))),
                     std::lround(rows.at(i, kClass)), rows.at(i, kScore), i});
  return objects_of(found, rows, kept.prototypes, frame, extras, clips);
}

}  // namespace octavo::tasks
