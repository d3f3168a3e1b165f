#include "report/graph_svg.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/log.h"
#include "report/figures.h"
#include "report/graph_layout.h"
#include "report/markup.h"
#include "report/page_files.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace octavo::report {
namespace {

constexpr double kBoxWidth = 236, kBoxHeight = 46, kPortWidth = 200, kPortHeight = 26, kMargin = 24,
                 kLegendHeight = 28;

// The CSS class that colours it.
std::string_view colour_of(DType type) {
  return is_8_bit(type) ? "int8" : type == DType::Float16 ? "fp16" : is_float(type) ? "fp32" : "other";
}

std::string_view colour_of(const LayerRecord& layer) {
  return layer.precision == "int8"      ? "int8"
         : layer.precision == "float16" ? "fp16"
         : layer.precision == "float32" ? "fp32"
                                        : "other";
}

class GraphDrawing {
 public:
  explicit GraphDrawing(const Inspection& engine) : layers_(engine.layers) {
    for (const LayerRecord& layer : layers_) {
      std::vector<std::pair<size_t, const TensorRecord*>> sources;
      for (const TensorRecord& input : layer.inputs) {
        if (input.producers.empty() && !input.is_constant) sources.emplace_back(input_box(input), &input);
        for (const int64_t producer : input.producers)
          sources.emplace_back(box_of_layer_.at(producer), &input);
      }
      const size_t box = add_box(kBoxWidth, kBoxHeight);
      box_of_layer_.push_back(box);
      for (const auto& [from, tensor] : sources) add_arrow(from, box, *tensor);
      for (const TensorRecord& output : layer.outputs) {
        if (output.is_model_output) add_arrow(box, add_port(output), output);
      }
    }
  }

  GraphPicture draw() && {
    const bool used_graphviz = diagram_.boxes.empty() || lay_out(diagram_);
    constexpr double kLegendWidth = 300;
    const double width = std::max(diagram_.size.x, kLegendWidth) + 2 * kMargin,
                 height = diagram_.size.y + 2 * kMargin + kLegendHeight;
    svg_ = fmt::format(
        R"(<svg xmlns="http://www.w3.org/2000/svg" class="graph" width="{0:.0f}" height="{1:.0f}" viewBox="0 0 {0:.0f} {1:.0f}"><style>{2}</style>)",
        width, height, kGraphCss);
    draw_legend();
    svg_ += fmt::format(R"svg(<g transform="translate({:.0f} {})">)svg", (width - diagram_.size.x) / 2,
                        kMargin + kLegendHeight);
    for (size_t i = 0; i < diagram_.arrows.size(); ++i) draw_arrow(diagram_.arrows[i], *carried_[i]);
    for (const auto& [box, tensor] : ports_) draw_port(diagram_.boxes[box], *tensor);
    for (size_t i = 0; i < layers_.size(); ++i) draw_layer(i);
    return {svg_ + "</g></svg>\n", used_graphviz};
  }

 private:
  size_t add_box(double width, double height) {
    diagram_.boxes.push_back({width, height});
    return diagram_.boxes.size() - 1;
  }

  size_t add_port(const TensorRecord& tensor) {
    return ports_.emplace_back(add_box(kPortWidth, kPortHeight), &tensor).first;
  }

  size_t input_box(const TensorRecord& tensor) {
    if (!box_of_input_.contains(tensor.name)) box_of_input_[tensor.name] = add_port(tensor);
    return box_of_input_[tensor.name];
  }

  void add_arrow(size_t from, size_t to, const TensorRecord& tensor) {
    for (size_t i = diagram_.arrows.size(); i > 0 && diagram_.arrows[i - 1].to == to; --i) {
      if (diagram_.arrows[i - 1].from == from && carried_[i - 1]->type == tensor.type) return;
    }
    diagram_.arrows.push_back({from, to});
    carried_.push_back(&tensor);
  }

  void draw_legend() {
    svg_ += R"(<g class="legend"><rect class="paper" width="100%" height="100%"/>)";
    double x = kMargin;
    for (const auto& [colour, label] :
         {std::pair{"int8", "INT8"}, {"fp16", "FP16"}, {"fp32", "FP32"}, {"other", "other"}}) {
      svg_ +=
          fmt::format(R"(<g class="{}"><path class="edge" d="M{} 20h20"/><text x="{}" y="24">{}</text></g>)",
                      colour, x, x + 26, label);
      x += 76;
    }
    svg_ += "</g>";
  }

  void draw_arrow(const Diagram::Arrow& arrow, const TensorRecord& tensor) {
    std::string path;
    for (const Point& point : arrow.path)
      path += fmt::format("{}{:.1f} {:.1f}",
                          path.empty()               ? "M"
                          : &point == &arrow.path[1] ? "C"
                                                     : " ",
                          point.x, point.y);
    const Point &start = arrow.path.front(), &end = arrow.path.back();
    svg_ += fmt::format(
        R"(<g class="{}"><title>{}: {} {}, {}</title><path class="edge" d="{}"/><circle class="tip" cx="{:.1f}" cy="{:.1f}" r="3.5"/>)",
        colour_of(tensor.type), escaped(tensor.name), name_of(tensor.type), format_shape(tensor.shape),
        escaped(tensor.layout), path, end.x, end.y);
    // Only an arrow that goes straight down has room beside it.
    if (std::abs(end.x - start.x) < 4 && end.y - start.y < kBoxHeight && is_static(tensor.shape))
      svg_ += fmt::format(R"(<text class="shape" x="{:.1f}" y="{:.1f}">{}</text>)", start.x + 8,
                          (start.y + end.y) / 2 + 3, format_shape(tensor.shape));
    svg_ += "</g>";
  }

  void draw_port(const Diagram::Box& box, const TensorRecord& tensor) {
    svg_ += fmt::format(
        R"svg(<g class="port" transform="translate({:.1f} {:.1f})"><rect width="{}" height="{}" rx="13"/><text x="{}" y="17">{}</text></g>)svg",
        box.centre.x - box.width / 2, box.centre.y - box.height / 2, box.width, box.height, box.width / 2,
        escaped(shortened(tensor.name, 26)));
  }

  void draw_layer(size_t position) {
    const LayerRecord& layer = layers_[position];
    const Diagram::Box& box = diagram_.boxes[box_of_layer_[position]];
    svg_ += fmt::format(
        R"svg(<g class="layer {}" data-layer="{}" transform="translate({:.1f} {:.1f})"><title>{}</title><rect class="box" width="{}" height="{}" rx="6"/>)svg"
        R"(<rect class="stripe" x="6" y="8" width="3" height="30" rx="1.5"/><text class="kind" x="16" y="20">{}</text><text class="name" x="16" y="36">{}</text></g>)",
        colour_of(layer), position, box.centre.x - box.width / 2, box.centre.y - box.height / 2,
        escaped(layer.reason.empty() ? layer.name : layer.name + ": " + layer.reason), box.width, box.height,
        escaped(shortened(layer.kind, 20)),
        escaped(shortened(layer.module_path.empty() ? layer.name : layer.module_path, 33)));
  }

  const std::vector<LayerRecord>& layers_;
  Diagram diagram_;
  /// One for each arrow.
  std::vector<const TensorRecord*> carried_;
  std::vector<size_t> box_of_layer_;
  std::map<std::string, size_t> box_of_input_;
  std::vector<std::pair<size_t, const TensorRecord*>> ports_;
  std::string svg_;
};

}  // namespace

GraphPicture draw_graph(const Inspection& engine) {
  GraphPicture picture = GraphDrawing(engine).draw();
  if (!picture.used_graphviz)
    log_notice(
        "the graph is drawn as one column; for a better layout, install Graphviz (apt-get install graphviz)");
  return picture;
}

}  // namespace octavo::report
