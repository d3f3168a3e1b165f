#pragma once

#include <cstddef>
#include <vector>

namespace octavo::report {

struct Point {
  double x = 0;
  double y = 0;
};

/// Boxes and arrows from top to bottom, in pixels. It holds no text, so no name of the user's reaches
/// Graphviz.
struct Diagram {
  struct Box {
    double width = 0;
    double height = 0;
    Point centre;
  };
  struct Arrow {
    size_t from = 0;
    size_t to = 0;
    /// Cubic Bezier segments: a start, and three points for each.
    std::vector<Point> path;
  };

  /// There is at least one. Arrows go from earlier boxes to later ones, and are in the order of their ends.
  std::vector<Box> boxes;
  std::vector<Arrow> arrows;
  Point size;
};

/// Fills in the positions, with Graphviz's `dot`. Where that is missing or fails, it makes one column and
/// returns false.
bool lay_out(Diagram& diagram);

}  // namespace octavo::report
