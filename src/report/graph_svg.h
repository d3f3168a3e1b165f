#pragma once

#include "octavo/inspect.h"

namespace octavo::report {

struct GraphPicture {
  /// A whole SVG document. Each layer's group has its position in `data-layer`.
  std::string svg;
  bool used_graphviz = true;
};

GraphPicture draw_graph(const Inspection& engine);

}  // namespace octavo::report
