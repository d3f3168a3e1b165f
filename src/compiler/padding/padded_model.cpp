#include "compiler/padding/padded_model.h"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "base/error.h"
#include "compiler/padding/proof.h"
#include "graph/index.h"
#include "graph/qdq.h"
#include "ops/element_type.h"
#include "passes/transformer/arrange.h"
#include "tensor/convert.h"
#include "tensor/dtype.h"

namespace octavo::compiler::padding {
namespace {

// The axes up to the last that is padded. The others lie the same way with padding as without.
std::span<const Size> padded_axes(const SymbolicShape& shape) {
  const auto last = std::find_if_not(shape.rbegin(), shape.rend(), std::mem_fn(&Size::is_number));
  return {shape.begin(), last.base()};
}

class PaddingWriter {
 public:
  PaddingWriter(const Graph& graph, const SymbolicInputs& inputs, const Proof& proof)
      : original_(graph), index_(graph), inputs_(inputs), proof_(proof), names_(graph), graph_(graph) {
    graph_.nodes.clear();
  }

  Graph write() && {
    add_ports();
    for (size_t i = 0; i < inputs_.shapes.size(); ++i) spread_input(i);
    std::map<const Node*, std::vector<Mask>> masks = proof_.masks;
    for (const auto& [node, own] : proof_.masks) {
      if (node->op == "Softmax") join_model_mask(*node, own[0], masks);
    }
    for (const Node& node : original_.nodes) add_masked(node, masks[&node]);
    for (size_t i = 0; i < proof_.outputs.size(); ++i) pack_output(i);
    return std::move(graph_);
  }

 private:
  // Each reader gets arithmetic of its own, which then fuses into it. What several read would take a kernel.
  std::string op(const std::string& name, std::vector<std::string> inputs,
                 decltype(Node::attributes) attributes = {}) {
    const std::string node = names_.fresh("padding/" + name), result = names_.fresh(node + "/result");
    return graph_.nodes
        .emplace_back(node, name, std::move(inputs), std::vector{result}, std::move(attributes))
        .outputs[0];
  }

  std::string constant(const Tensor& value) {
    for (const std::string& name : constants_) {
      if (identical(graph_.constants.at(name), value)) return name;
    }
    graph_.constants[constants_.emplace_back(names_.fresh("padding/constant"))] = value;
    return constants_.back();
  }

  std::string number(int64_t value) { return constant(make_scalar(value)); }
  std::string actual(const Size& size) {
    return size.is_number() ? number(size.factor) : actual_[size.symbols[0]];
  }
  std::string padded(const Size& size) {
    return size.is_number() ? number(size.factor) : padded_[size.symbols[0]];
  }
  std::string count_to(const std::string& end) { return op("Range", {number(0), end, number(1)}); }
  // The fuser would store count - 1 in a kernel of its own, rather than work it out for each position.
  std::string at_most_last(const std::string& position, const std::string& count) {
    return op("Sub", {op("Min", {op("Add", {position, number(1)}), count}), number(1)});
  }

  // For broadcasting, with so many axes after it.
  std::string along(const std::string& list, size_t later_axes) {
    Shape shape(later_axes + 1, 1);
    shape[0] = -1;
    return op("Reshape", {list, constant(make_vector(shape))});
  }

  std::string as_rows(const std::string& tensor, const SymbolicShape& shape) {
    Shape rows{-1};
    for (const Size& size : std::span(shape).subspan(padded_axes(shape).size())) rows.push_back(size.factor);
    return op("Reshape", {tensor, constant(make_vector(rows))});
  }

  void add_ports() {
    padded_.resize(inputs_.symbols.size());
    for (size_t i = 0; i < inputs_.shapes.size(); ++i) {
      const std::span<const Size> axes = padded_axes(inputs_.shapes[i]);
      std::string& port = graph_.inputs[i].name;
      if (!axes.empty()) port = names_.fresh(fmt::format("{}/packed", port));
      for (int64_t axis = 0; axis < std::ssize(axes); ++axis) {
        if (axes[axis].is_symbol() && padded_[axes[axis].symbols[0]].empty())
          padded_[axes[axis].symbols[0]] = op("Gather", {op("Shape", {port}), number(axis)});
      }
    }
    for (size_t symbol = 0; symbol < inputs_.symbols.size(); ++symbol)
      graph_.inputs.push_back({actual_.emplace_back(names_.fresh("padding/size")), DType::Int64, Shape{}});
    for (const Symbol& symbol : std::span(proof_.symbols).subspan(inputs_.symbols.size())) {
      for (auto* sizes : {&actual_, &padded_}) {
        const std::string rounded = op("Add", {(*sizes)[symbol.source], number(symbol.stride - 1)});
        sizes->push_back(op("Div", {rounded, number(symbol.stride)}));
      }
    }
  }

  void spread_input(size_t input) {
    const SymbolicShape& shape = inputs_.shapes[input];
    const std::span<const Size> axes = padded_axes(shape);
    if (axes.empty()) return;
    const std::string& port = graph_.inputs[input].name;
    const std::string grid = op("Shape", {port}, {{"end", std::ssize(axes)}});
    // Positions for each row let one kernel do it all. For a picture's, they would be a constant of
    // megabytes.
    constexpr int64_t kMostExpandedRows = 1 << 16;
    const bool expands = product_of(axes).at(inputs_.most()) <= kMostExpandedRows;
    std::string row;
    for (size_t axis = 0; axis < axes.size(); ++axis) {
      const std::string count = actual(axes[axis]),
                        positions = along(count_to(padded(axes[axis])), axes.size() - 1 - axis);
      const std::string at = at_most_last(expands ? op("Expand", {positions, grid}) : positions, count);
      row = axis == 0 ? at : op("Add", {op("Mul", {row, count}), at});
    }
    const std::string rows = as_rows(port, shape);
    graph_.nodes.push_back(
        {names_.fresh("padding/spread"), "Gather", {rows, row}, {original_.inputs[input].name}});
  }

  void pack_output(size_t output) {
    const SymbolicShape& shape = proof_.outputs[output];
    const std::span<const Size> axes = padded_axes(shape);
    Port& port = graph_.outputs[output];
    port = {port.name, port.type};
    if (axes.size() <= 1) return;
    std::string count = number(1);
    for (const Size& size : axes) count = op("Mul", {count, padded(size)});
    std::string rest = count_to(count), row = number(0), stride = number(1);
    for (size_t axis = axes.size() - 1; axis > 0; --axis) {
      const std::string size = actual(axes[axis]), outer = op("Div", {rest, size});
      row = op("Add", {row, op("Mul", {op("Sub", {rest, op("Mul", {outer, size})}), stride})});
      stride = op("Mul", {stride, padded(axes[axis])});
      rest = outer;
    }
    row = op("Add", {row, op("Mul", {at_most_last(rest, padded(axes[0])), stride})});
    const std::string rows = as_rows(port.name, shape);
    port.name = names_.fresh(port.name + "/packed");
    graph_.nodes.push_back({names_.fresh("padding/pack"), "Gather", {rows, row}, {port.name}});
  }

  bool holds_scores(const std::string& tensor) const {
    const Node* node = index_.producer(tensor);
    while (node && (node->op == "Mul" || node->op == "Div" || node->op == "Add"))
      node = index_.producer(node->inputs[0]);
    return node && node->op == "MatMul";
  }

  // Attention reads each of its masks for every score, so where the model has one, that takes ours too.
  void join_model_mask(const Node& softmax, Mask mask,
                       std::map<const Node*, std::vector<Mask>>& masks) const {
    const Node* add = index_.producer(softmax.inputs[0], "Add");
    if (!add || !index_.sole_consumer(softmax.inputs[0]) ||
        holds_scores(add->inputs[0]) == holds_scores(add->inputs[1]))
      return;
    mask.input = holds_scores(add->inputs[0]) ? 1 : 0;
    masks[add] = {mask};
    masks.erase(&softmax);
  }

  size_t source_of(size_t symbol) const {
    return symbol < inputs_.symbols.size() ? symbol : proof_.symbols[symbol].source;
  }

  // The fuser stores a comparison that is repeated over a whole picture, so all windows share one.
  std::string is_real_pixel(size_t symbol, size_t later_axes) {
    const size_t source = source_of(symbol);
    std::string& all = real_pixels_[source];
    if (all.empty()) all = op("Less", {count_to(padded_[source]), actual_[source]});
    const auto list = [&](int64_t value) { return constant(make_vector(Shape{value})); };
    return along(op("Slice", {all, list(0), list(INT64_MAX), list(0), list(proof_.symbols[symbol].stride)}),
                 later_axes);
  }

  // A quantized convolution must still read a DQ, so its bytes are masked.
  std::string with_zero_border(const std::string& tensor, std::span<const Mask> masks) {
    const Node* dequantize = index_.producer(tensor, kDequantize);
    const auto scale = dequantize ? tensor_scale_of(*dequantize, original_) : std::nullopt;
    std::vector<std::string> inputs = scale ? dequantize->inputs : std::vector{tensor};
    const ops::TensorType& type = proof_.types.at(inputs[0]);
    const std::string zero = constant(cast(make_scalar(scale ? scale->zero_point : 0), type.type));
    for (const Mask& mask : masks)
      inputs[0] =
          op("Where", {is_real_pixel(mask.symbol, type.shape.size() - 1 - mask.axis), inputs[0], zero});
    return scale ? op(dequantize->op, inputs, dequantize->attributes) : inputs[0];
  }

  // A Q passes a Gather, so the layer before a pool still writes bytes.
  std::string with_last_repeated(const std::string& tensor, const Mask& mask) {
    const size_t source = source_of(mask.symbol);
    const std::string stride = number(proof_.symbols[mask.symbol].stride);
    const std::string at = at_most_last(op("Range", {number(0), padded_[source], stride}), actual_[source]);
    return op("Gather", {tensor, op("Div", {at, stride})}, {{"axis", static_cast<int64_t>(mask.axis)}});
  }

  std::string masked(const Node& node, const std::string& tensor, const Mask& mask) {
    if (!mask.fill) return with_last_repeated(tensor, mask);
    // An Add's mask counts the axes of its result.
    const ops::TensorType& type =
        proof_.types.at(node.op == "Add" ? node.outputs[0] : node.inputs[mask.input]);
    const auto scalar = [&](float value) { return constant(cast(make_scalar(value), type.type)); };
    // A Softmax's mask is added, since that is the form that attention fuses.
    const bool is_added = node.op == "Softmax";
    const std::string real = is_added ? scalar(0) : tensor;
    const size_t later_axes = type.shape.size() - 1 - mask.axis;
    std::string& result = masked_[{real, mask.symbol, later_axes, *mask.fill}];
    if (result.empty()) {
      const std::string is_real =
          op("Less", {along(count_to(padded_[mask.symbol]), later_axes), actual_[mask.symbol]});
      result = op("Where", {is_real, real, scalar(*mask.fill)});
    }
    return is_added ? op("Add", {tensor, result}) : result;
  }

  void add_masked(Node node, std::span<const Mask> masks) {
    if (node.op == "Conv" && !masks.empty())
      node.inputs[0] = with_zero_border(node.inputs[0], std::exchange(masks, {}));
    const Node unmasked = masks.empty() ? Node() : node;
    for (const Mask& mask : masks) node.inputs[mask.input] = masked(unmasked, node.inputs[mask.input], mask);
    if (node.op != "ReduceMean" || masks.empty()) return graph_.nodes.push_back(std::move(node));

    // A mean has counted the padding.
    const auto to_float = [&](const std::string& size) {
      return op("Cast", {size}, {{"to", ops::onnx_code_of(DType::Float32)}});
    };
    std::string factor = constant(make_scalar(1.0f));
    for (const Mask& mask : masks)
      factor =
          op("Mul", {factor, op("Div", {to_float(padded_[mask.symbol]), to_float(actual_[mask.symbol])})});
    const std::string diluted = node.outputs[0] = names_.fresh(node.outputs[0] + "/diluted");
    graph_.nodes.push_back(std::move(node));
    graph_.nodes.push_back({names_.fresh("padding/mean"), "Mul", {diluted, factor}, unmasked.outputs});
  }

  const Graph& original_;
  const GraphIndex index_;
  const SymbolicInputs& inputs_;
  const Proof& proof_;
  NameSource names_;
  Graph graph_;
  /// By symbol, the scalars that hold its true value and the one that is compiled for.
  std::vector<std::string> actual_, padded_;
  /// All layers share a mask.
  std::map<std::tuple<std::string, size_t, size_t, float>, std::string> masked_;
  std::map<size_t, std::string> real_pixels_;
  std::vector<std::string> constants_;
};

}  // namespace

NamedShapes PaddedModel::shapes_at(const SymbolicInputs& inputs, std::span<const int64_t> values) const {
  NamedShapes shapes;
  for (size_t i = 0; i < graph.inputs.size(); ++i)
    shapes[graph.inputs[i].name] = i < inputs.shapes.size() ? shape_at(inputs.shapes[i], values) : Shape{};
  return shapes;
}

void PaddedModel::check(const ir::Program& program) const {
  std::set<std::string_view> fused;
  for (const ir::Layer& layer : program.layers) {
    if (layer.as<ir::AttentionLayer>()) fused.insert(layer.nodes.begin(), layer.nodes.end());
  }
  for (const std::string& product : attention_products) {
    if (!fused.contains(product))
      fail_input("MatMul node '{}' sums along a padded axis, and is no part of a fused attention", product);
  }
}

PaddedModel pad_model(Graph graph, const SymbolicInputs& inputs) {
  // Behind a mask of ours, this rewrite would no longer know the model's own.
  passes::apply_rewrites(graph, std::array{passes::Rewrite{"add mask", passes::add_mask}});
  Proof proof = prove(graph, inputs);
  PaddedModel model{.graph = PaddingWriter(graph, inputs, proof).write(),
                    .outputs = std::move(proof.outputs),
                    .attention_products = std::move(proof.attention_products)};
  for (const Port& port : graph.outputs) {
    if (is_float(port.type)) model.kept.insert(port.name);
  }
  // An input that is only quantized is spread as bytes, and never stored as floats.
  const GraphIndex index(graph);
  const auto takes_floats = [](const Node* reader) {
    return reader->op != kQuantize && reader->op != "Shape";
  };
  for (const Port& port : graph.inputs) {
    if (is_float(port.type) && std::ranges::any_of(index.consumers(port.name), takes_floats))
      model.kept.insert(port.name);
  }
  return model;
}

PaddedModel pad_model_in_cells(const Graph& graph, SymbolicInputs& inputs) {
  // Backbones have total strides like these. A larger cell takes fewer plans.
  constexpr int64_t kLeastCell = 16;
  for (const int64_t cell : {0, 64, 32}) {
    try {
      inputs.cell = cell;
      return pad_model(graph, inputs);
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::BadInput) throw;
    }
  }
  inputs.cell = kLeastCell;
  return pad_model(graph, inputs);
}

}  // namespace octavo::compiler::padding
