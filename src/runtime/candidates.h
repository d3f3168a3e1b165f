#pragma once

// The one definition of a YOLO's candidates and of their overlap, for host and device. `Rows` is any view of
// one picture's output that has `at(row, field)` and a `width`.

#include <cmath>
#include <cstdint>

#include "data/labels/box.h"

namespace octavo::runtime {

/// Turned clockwise about its centre, by `angle` radians.
struct TurnedBox {
  double centre_x, centre_y, width, height, angle;

  /// Of a row that ends in an angle.
  template <class Rows>
  OCTAVO_HOST_DEVICE static TurnedBox of(const Rows& rows, int64_t row) {
    return {rows.at(row, 0), rows.at(row, 1), rows.at(row, 2), rows.at(row, 3), rows.at(row, rows.width - 1)};
  }

  /// The upright box around it.
  OCTAVO_HOST_DEVICE data::Box bounds() const {
    const double cos = std::abs(std::cos(angle)), sin = std::abs(std::sin(angle));
    return data::around_centre(centre_x, centre_y, width * cos + height * sin, width * sin + height * cos);
  }
};

/// The normal distribution that has the mean and the covariance of a box's points.
struct Gaussian {
  OCTAVO_HOST_DEVICE static Gaussian of(const TurnedBox& box) {
    const double along = box.width * box.width / 12, across = box.height * box.height / 12;
    const double cos = std::cos(box.angle), sin = std::sin(box.angle);
    return {box.centre_x,
            box.centre_y,
            along * cos * cos + across * sin * sin,
            along * sin * sin + across * cos * cos,
            (along - across) * cos * sin,
            std::sqrt(along * across)};
  }

  double x, y, xx, yy, xy, root_determinant;
};

/// ProbIoU (Llerena et al., 2021): one less the Hellinger distance, which follows from Bhattacharyya's.
OCTAVO_HOST_DEVICE double overlap_of(const Gaussian& one, const Gaussian& other) {
  const double a = (one.xx + other.xx) / 2, b = (one.yy + other.yy) / 2, c = (one.xy + other.xy) / 2;
  const double dx = one.x - other.x, dy = one.y - other.y, determinant = a * b - c * c;
  const double distance = (b * dx * dx - 2 * c * dx * dy + a * dy * dy) / (8 * determinant) +
                          std::log(determinant / (one.root_determinant * other.root_determinant)) / 2;
  return 1 - std::sqrt(1 - std::exp(-std::max(distance, 0.0)));
}

/// Rows of a box, a score for each class, and any extras. Those that lie one after another have an
/// objectness too.
struct CandidateLayout {
  /// YOLOX leaves offsets from the cells of its grids, and logarithms of sizes, in units of each grid's
  /// stride.
  struct Grid {
    int64_t stride, width, cells;
  };
  static constexpr int kMostGrids = 4;

  int64_t classes = 0, extras = 0;
  /// Whether the last axis counts the candidates.
  bool by_column = false;
  bool is_oriented = false, on_grids = false;
  /// These two depend on the size of the model's input.
  int64_t rows = 0;
  Grid grids[kMostGrids] = {};

  OCTAVO_HOST_DEVICE int64_t first_class() const { return by_column ? 4 : 5; }
  OCTAVO_HOST_DEVICE int64_t width() const { return first_class() + classes + extras; }

  /// `cell` is the row's number in the model's output.
  template <class Rows>
  OCTAVO_HOST_DEVICE data::Box box_of(const Rows& view, int64_t row, int64_t cell) const {
    if (is_oriented) return TurnedBox::of(view, row).bounds();
    const float x = view.at(row, 0), y = view.at(row, 1), width = view.at(row, 2), height = view.at(row, 3);
    if (!on_grids) return data::around_centre(x, y, width, height);
    const Grid* grid = grids;
    for (; cell >= grid->cells; ++grid) cell -= grid->cells;
    const int64_t across = cell % grid->width, down = cell / grid->width;
    const auto stride = static_cast<float>(grid->stride);
    // The exponentials of floats differ between host and device, and those of doubles round alike.
    return data::around_centre((x + static_cast<float>(across)) * stride,
                               (y + static_cast<float>(down)) * stride,
                               static_cast<float>(std::exp(double{width})) * stride,
                               static_cast<float>(std::exp(double{height})) * stride);
  }

  template <class Rows>
  OCTAVO_HOST_DEVICE float objectness(const Rows& view, int64_t row) const {
    return by_column ? 1 : view.at(row, 4);
  }
  /// NaN is no score.
  template <class Rows>
  OCTAVO_HOST_DEVICE float best_score(const Rows& view, int64_t row) const {
    float best = 0;
    for (int64_t c = 0; c < classes; ++c) best = std::max(best, view.at(row, first_class() + c));
    return best * objectness(view, row);
  }

  /// Calls take(class, score) for the first class with the row's `best` score, or for each that scores
  /// enough.
  template <class Rows, class Take>
  OCTAVO_HOST_DEVICE void each_class(const Rows& view, int64_t row, float best, double least,
                                     bool is_multi_label, const Take& take) const {
    const float factor = objectness(view, row);
    for (int64_t c = 0; c < classes; ++c) {
      const float score = view.at(row, first_class() + c) * factor;
      if (is_multi_label ? !(score > least) : score != best) continue;
      take(c, score);
      if (!is_multi_label) break;
    }
  }
};

}  // namespace octavo::runtime
