#include "ops/composite/composite.h"

namespace octavo::ops {
namespace {

// A condition that is shorter than the axis drops the rest, as its positions do.
void expand_compress(Expansion& e) {
  const std::string positions = e.reshape(e.add_main("NonZero", {e.reshape(e.input(1), {-1})}), {-1});
  const std::string data = e.node.has("axis") ? e.input(0) : e.reshape(e.input(0), {-1});
  e.set_output(0, e.add("Gather", {data, positions}, e.attributes({"axis"})));
}

}  // namespace

std::vector<Composite> compress_composites() {
  return {{.name = "Compress",
           .expand = expand_compress,
           .most_inputs = 2,
           .attributes = {"axis"},
           .parts = "NonZero and Gather"}};
}

}  // namespace octavo::ops
