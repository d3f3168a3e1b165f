#include "quantize/encoding/qdq_writer.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/text.h"
#include "graph/order.h"
#include "graph/qdq.h"
#include "ops/evaluate.h"
#include "ops/registry.h"
#include "tensor/convert.h"

namespace octavo::quantization {
namespace {

std::vector<float> inverse_of(std::vector<float> factors) {
  for (float& factor : factors) factor = 1 / factor;
  return factors;
}

}  // namespace

std::string QdqWriter::add_constant(const std::string& name, Tensor value) {
  return result_.graph.constants.emplace(names_.fresh(name), std::move(value)).first->first;
}

std::string QdqWriter::add_node(const std::string& stem, const std::string& op,
                                std::vector<std::string> inputs, std::optional<int64_t> axis) {
  const std::string name = names_.fresh(stem + "/" + op);
  Node& added = added_.emplace_back(Node{name, op, std::move(inputs), {names_.fresh(name + "_output")}});
  if (axis) added.attributes["axis"] = *axis;
  return added.outputs[0];
}

std::string QdqWriter::add_channel_op(const std::string& op, const std::string& tensor, const Site& site,
                                      const std::vector<float>& values, std::optional<int64_t> rank) {
  Shape shape(rank.value_or(site.rank) - site.axis, 1);
  shape[0] = site.channels;
  const bool uniform = std::ranges::count(values, values[0]) == std::ssize(values);
  count_extra_node();
  return add_node(site.tensor, op,
                  {tensor, add_constant(site.tensor + "/" + to_lower(op),
                                        uniform ? make_scalar(values[0]) : make_tensor(shape, values))});
}

std::string QdqWriter::add_encoding(std::string tensor, const Site& site, const Encoding& encoding) {
  if (!encoding.folded && (encoding.scales() || encoding.shifts())) {
    if (encoding.scales()) tensor = add_channel_op("Mul", tensor, site, encoding.factor);
    if (encoding.shifts()) tensor = add_channel_op("Add", tensor, site, encoding.offset);
    result_.rewritten.push_back({tensor, site.tensor, site.axis, encoding.factor, encoding.offset});
  }
  return add_qdq(tensor, site, encoding.grid);
}

std::string QdqWriter::add_qdq(const std::string& tensor, const Site& site, const calibrate::Grid& grid) {
  const std::string scale = add_constant(site.tensor + "/scale", make_scalar(grid.scale));
  const std::string zero =
      add_constant(site.tensor + "/zero_point", target_.allows_zero_points
                                                    ? make_scalar(static_cast<uint8_t>(grid.zero_point + 128))
                                                    : make_scalar(int8_t{0}));
  const std::string quantized = add_node(site.tensor, std::string(kQuantize), {tensor, scale, zero});
  return add_node(site.tensor, std::string(kDequantize), {quantized, scale, zero});
}

// A convolution pads with zeros after the map, and the float model padded with zeros before it.
std::string QdqWriter::move_padding_out(Node& conv, const std::string& tensor) {
  std::vector<int64_t> pads = conv.integers("pads");
  pads.insert(pads.begin() + std::ssize(pads) / 2, {0, 0});
  pads.insert(pads.begin(), {0, 0});
  conv.attributes.erase("pads");
  count_extra_node();
  return add_node(conv.name, "Pad", {tensor, add_constant(conv.name + "/pads", make_vector(pads))});
}

void QdqWriter::quantize_site(const Site& site, const Encoding& encoding,
                              std::span<const Reader* const> readers, const Placement& placement) {
  std::string shared;
  for (const Reader* reader : readers) {
    Node& reading = node(reader->edge.node);
    const bool padded = reader->kind == Reader::Kind::Product &&
                        placement.products[reader->product].padding == Product::Padding::Explicit;
    if (padded && encoding.shifts()) {
      reading.inputs[0] = add_encoding(move_padding_out(reading, site.tensor), site, encoding);
      continue;
    }
    if (shared.empty()) shared = add_encoding(site.tensor, site, encoding);
    reading.inputs[reader->edge.input] = shared;
  }
}

// The inverse stands after the pool and in front of the gate, where the epilogue of each can hold it.
void QdqWriter::quantize_gated(const Site& site, const Encoding& encoding, bool corrects_bias) {
  const std::vector<float> factor = inverse_of(encoding.factor);
  std::vector<float> offset(site.channels);
  for (size_t c = 0; c < factor.size(); ++c) {
    offset[c] = -encoding.offset[c] / encoding.factor[c];
    if (corrects_bias && encoding.shifts() && !encoding.mean_error.empty())
      offset[c] -= encoding.mean_error[c];
  }
  const auto undo = [&](std::string tensor, int64_t rank) {
    tensor = add_channel_op("Mul", tensor, site, factor, rank);
    return encoding.shifts() ? add_channel_op("Add", tensor, site, offset, rank) : tensor;
  };
  const std::string rounded = add_encoding(site.tensor, site, encoding);
  for (const Reader& reader : site.readers) {
    Node& reading = node(reader.edge.node);
    if (reader.kind == Reader::Kind::Gate) {
      reading.inputs[reader.edge.input] = undo(rounded, site.rank);
      continue;
    }
    reading.inputs[0] = rounded;
    const std::string pooled =
        std::exchange(reading.outputs[0], names_.fresh(reading.outputs[0] + "/mapped"));
    undo(reading.outputs[0], reader.result_rank);
    added_.back().outputs[0] = pooled;
  }
}

void QdqWriter::scale_sum_back(const Product& product, size_t sum, const Encoding& map) {
  result_.rewritten.push_back({product.output, product.output, 1, map.factor, map.offset});
  Node& add = node(sum);
  const Site result{std::exchange(add.outputs[0], names_.fresh(add.outputs[0] + "/mapped")), 1,
                    std::ssize(map.factor), product.weights.rank()};
  add_channel_op("Mul", add.outputs[0], result, inverse_of(map.factor));
  added_.back().outputs[0] = result.tensor;
}

void QdqWriter::store_as_bytes(const Site& site, const ByteSite& bytes) {
  const Node* producer = model_.producer(site.tensor);
  // As at any other site, the rounding belongs to the products that read it.
  if (!producer || (site.feeds_product() && !site.is_judged)) {
    const std::string rounded = add_qdq(site.tensor, site, bytes.encoding.grid);
    for (const Node* reader : model_.consumers(site.tensor))
      std::ranges::replace(node(model_.position(*reader)).inputs, site.tensor, rounded);
    return;
  }
  // Otherwise the name goes to the rounded values, so that the verdict sees them and the producer is blamed.
  const std::string exact = names_.fresh(site.tensor + "/unrounded");
  std::ranges::replace(node(model_.position(*producer)).outputs, site.tensor, exact);
  const std::string rounded = add_qdq(exact, site, bytes.encoding.grid);
  if (bytes.is_undone) add_channel_op("Mul", rounded, site, inverse_of(bytes.encoding.factor));
  added_.back().outputs[0] = site.tensor;
}

void QdqWriter::record_undone(const ByteLayer& convolution, const Site& site, const Encoding& encoding) {
  std::string tensor = model_.graph().nodes[convolution.node].outputs[0];
  for (; tensor != site.tensor; tensor = model_.sole_consumer(tensor)->outputs[0])
    result_.rewritten.push_back({tensor, tensor, site.axis, encoding.factor, encoding.offset});
}

void QdqWriter::record_folded(const Site& site, const Encoding& encoding) {
  for (const std::string& tensor : site.source->tensors)
    result_.rewritten.push_back({tensor, tensor, site.axis, encoding.factor, encoding.offset});
  if (!site.source->activation || !encoding.shifts()) return;

  // Relu(y) + c = Clip(y + c, c)
  Node& activation = node(*site.source->activation);
  if (activation.op == "Relu")
    activation.inputs.push_back(add_constant(activation.name + "/zero", make_scalar(0.0f)));
  activation.op = "Clip";
  for (size_t i = 1; i < activation.inputs.size(); ++i) {
    if (!activation.has_input(i)) continue;
    const float bound = to_floats(*result_.graph.constant(activation.inputs[i]))[0];
    activation.inputs[i] =
        add_constant(activation.name + (i == 1 ? "/min" : "/max"), make_scalar(bound + encoding.offset[0]));
  }
}

void QdqWriter::fold_into_norm(const Site& site, const Encoding& encoding) {
  const NormSource& norm = site.norm.value();
  const Shape shape = result_.graph.constant(node(norm.gain.node).inputs[norm.gain.input])->shape();
  const auto map_constant = [&](Edge edge, const std::string& suffix, const std::vector<float>& offset) {
    Node& reader = node(edge.node);
    std::vector<float> values = reader.has_input(edge.input)
                                    ? to_floats(*result_.graph.constant(reader.inputs[edge.input]))
                                    : std::vector(site.channels, 0.0f);
    for (size_t c = 0; c < values.size(); ++c) values[c] = values[c] * encoding.factor[c] + offset[c];
    reader.inputs.resize(std::max(reader.inputs.size(), edge.input + 1));
    reader.inputs[edge.input] = add_constant(reader.name + suffix, make_tensor(shape, values));
  };
  const std::vector zeros(site.channels, 0.0f);
  map_constant(norm.gain, "/gain", zeros);
  if (norm.offset) map_constant(*norm.offset, "/offset", encoding.offset);
  if (const std::string& scaled = node(norm.gain.node).outputs[0]; scaled != site.tensor)
    result_.rewritten.push_back({scaled, scaled, site.axis, encoding.factor, zeros});
  result_.rewritten.push_back({site.tensor, site.tensor, site.axis, encoding.factor, encoding.offset});
}

void QdqWriter::set_weights(const Product& product, const Tensor& values, const std::vector<float>& scales) {
  const std::string stem = node(product.node).inputs[1];
  const Tensor scale = product.has_channel_scales() ? make_vector(scales) : make_scalar(scales[0]);
  const Tensor zero(DType::Int8, scale.shape());
  const std::optional<int64_t> axis =
      product.has_channel_scales() ? std::optional(product.form.weight_axis) : std::nullopt;
  std::vector<std::string> inputs{"", add_constant(stem + "/scale", scale),
                                  add_constant(stem + "/zero_point", zero)};
  if (target_.needs_float_weights) {
    const Node dequantize{
        "", std::string(kDequantize), {"x", "scale"}, {"y"}, {{"axis", product.form.weight_axis}}};
    inputs[0] = add_constant(stem + "/rounded", ops::evaluate(dequantize, std::array{values, scale}).at(0));
    inputs[0] = add_node(stem, std::string(kQuantize), inputs, axis);
  } else {
    inputs[0] = add_constant(stem + "/int8", values);
  }
  node(product.node).inputs[1] = add_node(stem, std::string(kDequantize), inputs, axis);
  node(product.node).attributes.erase("alpha");  // It is in the weights now.
}

void QdqWriter::set_bias(const Product& product, const std::vector<double>& bias) {
  if (bias == product.form.bias) return;
  const std::string constant =
      add_constant(product.name + "/bias", make_vector(std::vector<float>(bias.begin(), bias.end())));
  if (product.bias) {
    Node& reader = node(product.bias->node);
    reader.inputs.resize(std::max(reader.inputs.size(), product.bias->input + 1));
    reader.inputs[product.bias->input] = constant;
    reader.attributes.erase("beta");
    return;
  }
  const std::string unbiased = names_.fresh(product.output + "/unbiased"),
                    biased = std::exchange(node(product.node).outputs[0], unbiased);
  added_.push_back({names_.fresh(product.name + "/Add"), "Add", {unbiased, constant}, {biased}});
}

void QdqWriter::set_integer_bias(const Product& product, const std::vector<double>& bias, float input_scale,
                                 std::vector<float> scales) {
  std::vector<int32_t> steps(bias.size());
  for (size_t k = 0; k < bias.size(); ++k) {
    scales[k] *= input_scale;
    steps[k] = static_cast<int32_t>(std::lrint(bias[k] / scales[k]));
  }
  const std::string stem = product.name + "/bias";
  Node& reader = node(product.node);
  reader.inputs.resize(3);
  reader.inputs[2] = add_node(
      stem, std::string(kDequantize),
      {add_constant(stem + "/int32", make_vector(steps)), add_constant(stem + "/scale", make_vector(scales))},
      0);
  reader.attributes.erase("beta");
}

void QdqWriter::set_table(const Table& table, const RoundedTable& rounded) {
  const std::string& stem = table.constant;
  const std::string bytes = add_constant(stem + "/int8", rounded.values);
  const int64_t rows = std::ssize(rounded.scales);
  if (!target_.gathers_bytes) {
    const std::string floats = add_node(stem, std::string(kDequantize),
                                        {bytes, add_constant(stem + "/scale", make_vector(rounded.scales)),
                                         add_constant(stem + "/zero_point", Tensor(DType::Int8, {rows}))},
                                        0);
    for (const size_t gather : table.gathers) node(gather).inputs[0] = floats;
    return;
  }
  // A DQ takes no scales that vary with the data, so the rows' own follow in a Mul.
  const std::string scales = add_constant(stem + "/scale", make_tensor({rows, 1}, rounded.scales)),
                    one = add_constant(stem + "/one", make_scalar(1.0f));
  for (const size_t position : table.gathers) {
    Node& gather = node(position);
    gather.inputs[0] = bytes;
    const std::string result = std::exchange(gather.outputs[0], names_.fresh(gather.outputs[0] + "/int8"));
    add_node(gather.name, "Mul",
             {add_node(gather.name, std::string(kDequantize), {gather.outputs[0], one}),
              add_node(gather.name, "Gather", {scales, gather.inputs[1]})});
    added_.back().outputs[0] = result;
  }
}

// ONNX Runtime rounds the float weights of a product that reads a DQ, with one scale for them all. A Sum of
// one term hides the DQ, where an Identity would be removed.
void QdqWriter::shield_float_products() {
  const GraphIndex index(result_.graph);
  std::vector<Node*> shielded;
  for (Node& product : result_.graph.nodes) {
    if (ops::operator_of(product).role != ops::Role::Product || !product.has_input(1) ||
        !result_.graph.constant(product.inputs[1]))
      continue;
    const Node* source = index.producer(product.inputs[0]);
    while (source && ops::only_moves_data(*source)) source = index.producer(source->inputs[0]);
    if (source && source->op == kDequantize) shielded.push_back(&product);
  }
  for (Node* product : shielded) product->inputs[0] = add_node(product->name, "Sum", {product->inputs[0]});
}

Candidate QdqWriter::finish() && {
  const auto append_added = [&] {
    std::ranges::move(std::exchange(added_, {}), std::back_inserter(result_.graph.nodes));
  };
  append_added();
  if (target_.needs_quantized_results) shield_float_products();
  append_added();
  sort_nodes(result_.graph);
  remove_unused(result_.graph);
  return std::move(result_);
}

}  // namespace octavo::quantization
