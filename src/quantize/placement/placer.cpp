#include "quantize/placement/placer.h"

#include <algorithm>
#include <unordered_map>

#include "base/name_map.h"
#include "compiler/compile.h"
#include "compiler/fuse/pool_form.h"
#include "inspect/reasons.h"
#include "inspect/weight_pairs.h"
#include "ops/product.h"
#include "ops/registry.h"
#include "quantize/placement/byte_layers.h"
#include "quantize/placement/embedding_tables.h"
#include "quantize/placement/nested_sites.h"
#include "quantize/placement/norm_source.h"

namespace octavo::quantization {
namespace {

using compiler::GraphFacts;

class Placer {
 public:
  // `facts` is of the graph specialised to one shape; positions and readers come from the graph itself.
  Placer(const Graph& graph, const GraphFacts& facts, int64_t batch, const Target& target, HasRange has_range)
      : graph_(graph),
        index_(graph),
        facts_(facts),
        batch_(batch),
        target_(target),
        has_range_(std::move(has_range)) {}

  Placement place() && {
    for (const Node& node : graph_.nodes) {
      measure_depth(node);
      if (ops::is_product(node)) add_product(node);
    }
    for (const Node& node : graph_.nodes) {
      if (!is_planned(node)) continue;
      if (node.op == "Add") add_skip(node);
      if (node.op == "AveragePool" || blends_pixels(node)) add_pool(node);
      if (node.op == "Mul") add_gate(node);
    }
    for (Site& site : placement_.sites) {
      const auto reads_values = [](const Node* node) { return node->op != "Shape" && node->op != "Size"; };
      site.has_float_readers =
          index_.is_output(site.tensor) ||
          std::ranges::count_if(index_.consumers(site.tensor), reads_values) > std::ssize(site.readers);
      site.source = source_of(site);
      if (!site.source) site.norm = norm_source_of(site, index_);
    }
    if (target_.needs_quantized_results) {
      add_byte_layers(placement_, index_, facts_, has_range_);
    } else {
      find_nested_sites(placement_.sites, index_, facts_);
    }
    if (!target_.needs_float_weights) placement_.tables = find_tables(index_, placement_.products);
    return std::move(placement_);
  }

 private:
  bool is_planned(const Node& node) const {
    return node.has_output(0) && facts_.producer(node.outputs[0], node.op) &&
           facts_.types().contains(node.outputs[0]);
  }

  bool lacks_range(const std::string& tensor) const { return has_range_ && !has_range_(tensor); }

  void measure_depth(const Node& node) {
    int64_t depth = 0;
    node.for_each_read([&](const std::string& tensor) { depth = std::max(depth, depth_[tensor]); });
    for (const std::string& output : node.outputs) depth_[output] = depth + ops::is_product(node);
  }

  size_t add_reader(const std::string& tensor, int64_t axis, const Reader& reader) {
    const auto [entry, is_new] = site_of_.emplace(tensor, placement_.sites.size());
    if (is_new) placement_.sites.push_back({tensor, axis, facts_.shape(tensor)[axis], facts_.rank(tensor)});
    Site& site = placement_.sites[entry->second];
    if (site.axis != axis) {
      site.axis = -1;
      site.channels = 1;
    }
    site.readers.push_back(reader);
    return entry->second;
  }

  // Exporters write a linear layer as a MatMul and an Add.
  void adopt_bias(const Node& matmul, Product& product) const {
    const Node* add = index_.sole_consumer(matmul.outputs[0]);
    if (!add || add->op != "Add" || !is_planned(*add)) return;
    const size_t input = add->inputs[0] == matmul.outputs[0] ? 1 : 0;
    const Tensor* bias = graph_.constant(add->inputs[input]);
    if (!bias || bias->shape() != Shape{product.form.geometry.output_channels}) return;
    std::ranges::copy(bias->values<float>(), product.form.bias.begin());
    product.bias = Edge{index_.position(*add), input};
    product.output = add->outputs[0];
  }

  static Product::Padding padding_of(const Node& node, const ir::ConvGeometry& geometry) {
    if (geometry.transposed || node.text("auto_pad", "NOTSET").starts_with("SAME"))
      return Product::Padding::Implicit;
    return std::ranges::any_of(node.integers("pads"), [](int64_t pad) { return pad != 0; })
               ? Product::Padding::Explicit
               : Product::Padding::None;
  }

  std::string objection_to(const Node& node, const std::optional<compiler::ProductForm>& form) const {
    if (std::string reason = inspection::always_float_reason(node); !reason.empty()) return reason;
    if (facts_.is_constant(node.outputs[0]))
      return "its result is a constant once the input shapes are known";
    if (!is_planned(node)) return "its shapes depend on the data";
    if (!node.has_input(1) || !graph_.constant(node.inputs[1]))
      return "it has no constant weights, as in attention";
    if (!form || (node.has_input(2) && !graph_.constant(node.inputs[2]))) return inspection::kInt8Forms;
    if (facts_.is_constant(node.inputs[0])) return "its input is a constant";
    if (form->geometry.transposed && target_.needs_quantized_results)
      return fmt::format("target {} has no INT8 kernel for it", target_.name);
    if (compiler::could_overflow(form->geometry)) return "its sums could overflow INT32";
    if (lacks_range(node.inputs[0])) return kNoRange;
    const auto weights = graph_.constant(node.inputs[1])->values<float>();
    return std::ranges::all_of(weights, [](float weight) { return std::isfinite(weight); })
               ? ""
               : "some of its weights are NaN or infinite";
  }

  void add_product(const Node& node) {
    const Node* planned = is_planned(node) ? facts_.producer(node.outputs[0]) : nullptr;
    const auto form = planned ? compiler::product_form(*planned, facts_) : std::nullopt;
    const int64_t macs = planned ? ops::macs_of(*planned, facts_.types()) / batch_ : 0;
    placement_.macs += macs;
    if (std::string objection = objection_to(node, form); !objection.empty()) {
      placement_.declined.push_back({node.name, std::move(objection), macs});
      return;
    }
    const size_t position = index_.position(node), id = placement_.products.size();
    Product product{.node = position,
                    .name = node.name,
                    .form = *form,
                    .weights = *graph_.constant(node.inputs[1]),
                    .output = node.outputs[0],
                    .macs = macs,
                    .padding = padding_of(node, form->geometry)};
    product.has_bounded_pairs =
        target_.adds_pairs_in_16_bits &&
        inspection::adds_in_pairs(form->geometry.group_inputs(), form->geometry.group_outputs());
    if (node.op == "MatMul") {
      adopt_bias(node, product);
    } else {
      product.bias = Edge{position, 2};
    }
    product.site = add_reader(node.inputs[0], form->axis, {Reader::Kind::Product, {position, 0}, id});
    product_of_[product.output] = id;
    placement_.products.push_back(std::move(product));
  }

  // The convolution whose epilogue could compute `tensor`, which only one Add reads.
  std::optional<size_t> convolution_behind(const std::string& tensor, int steps_left = 3) const {
    if (const auto found = product_of_.find(tensor); found != product_of_.end()) {
      return graph_.nodes[placement_.products[found->second].node].op.starts_with("Conv")
                 ? std::optional(found->second)
                 : std::nullopt;
    }
    const Node* node = index_.producer(tensor);
    if (!node || steps_left == 0 || node->op == "Add" || !is_planned(*node) ||
        ops::operator_of(*node).role != ops::Role::Other)
      return std::nullopt;
    const std::string& input = node->inputs.at(0);
    return facts_.shape(input) == facts_.shape(tensor) ? convolution_behind(input, steps_left - 1)
                                                       : std::nullopt;
  }

  // The first product downstream whose input is quantized anyway.
  std::optional<size_t> product_after(const std::string& tensor, int steps_left = 6) const {
    if (const auto site = site_of_.find(tensor); site != site_of_.end())
      return placement_.sites[site->second].readers[0].product;
    const auto readers = index_.consumers(tensor);
    for (const Node* node : readers.first(steps_left > 0 ? std::min<size_t>(readers.size(), 3) : 0)) {
      if (const auto product =
              node->has_output(0) ? product_after(node->outputs[0], steps_left - 1) : std::nullopt)
        return product;
    }
    return std::nullopt;
  }

  // Q/DQ on the skip alone lets the convolution, the Add, the activation and the next Q run as one kernel.
  // Where the sum goes on to no product, as at the end of an upscaler, rounding the skip would only add
  // noise.
  void add_skip(const Node& add) {
    const size_t deeper = depth_[add.inputs[0]] >= depth_[add.inputs[1]] ? 0 : 1;
    for (const size_t branch : {deeper, 1 - deeper}) {
      const std::string& skip = add.inputs[1 - branch];
      if (add.inputs[0] == add.inputs[1] || facts_.is_constant(skip) || lacks_range(skip) ||
          facts_.shape(add.inputs[0]) != facts_.shape(add.inputs[1]))
        return;
      const auto product =
          index_.sole_consumer(add.inputs[branch]) ? convolution_behind(add.inputs[branch]) : std::nullopt;
      if (!product || !product_after(add.outputs[0])) continue;
      const bool joins_bias =
          !target_.needs_quantized_results && placement_.products[*product].output == add.inputs[branch];
      // In front of an activation, the Mul would end the epilogue.
      const bool takes_factor = joins_bias && site_of_.contains(add.outputs[0]) &&
                                placement_.products[*product].has_channel_scales();
      add_reader(
          skip, 1,
          {Reader::Kind::Skip, {index_.position(add), 1 - branch}, *product, joins_bias, takes_factor});
      if (joins_bias) product_of_sum_[add.outputs[0]] = *product;
      return;
    }
  }

  bool blends_pixels(const Node& node) const {
    return node.op == "Resize" && !ops::only_moves_data(node) && facts_.rank(node.inputs[0]) == 4 &&
           !facts_.is_constant(node.inputs[0]) &&
           facts_.shape(node.inputs[0]) != facts_.shape(node.outputs[0]) &&
           facts_.shape(node.inputs[0])[1] == facts_.shape(node.outputs[0])[1];
  }

  // TensorRT runs an AveragePool or an interpolation in INT8 only between two Q/DQ.
  void add_pool(const Node& pool) {
    const std::string& input = pool.inputs[0];
    const auto product = product_after(pool.outputs[0], 1);
    if (product && facts_.is_real(input) && !lacks_range(input))
      add_reader(input, 1, {Reader::Kind::Pool, {index_.position(pool), 0}, *product});
  }

  // Squeeze-and-excite pools a tensor, and multiplies it by a gate that was made from the result. With Q/DQ
  // in front of both, the tensor is never stored in float.
  void add_gate(const Node& mul) {
    const auto product = product_after(mul.outputs[0], 1);
    for (size_t input = 0; input < 2 && product; ++input) {
      const std::string& tensor = mul.inputs[input];
      const auto readers = index_.consumers(tensor);
      if (readers.size() != 2 || index_.is_output(tensor) || facts_.rank(tensor) != 4 || lacks_range(tensor))
        continue;
      const Node& pool = *readers[readers[0] == &mul ? 1 : 0];
      const Shape gate{facts_.shape(tensor)[0], facts_.shape(tensor)[1], 1, 1};
      if ((pool.op != "GlobalAveragePool" && pool.op != "ReduceMean") || !is_planned(pool) ||
          facts_.shape(mul.inputs[1 - input]) != gate)
        continue;
      // A runtime that works on the bytes themselves has no place to undo a map.
      const bool undoes =
          compiler::pool_form(*facts_.producer(pool.outputs[0]), facts_) && !target_.needs_quantized_results;
      add_reader(tensor, 1,
                 {.kind = undoes ? Reader::Kind::Squeeze : Reader::Kind::Pool,
                  .edge = {index_.position(pool), 0},
                  .product = *product,
                  .result_rank = facts_.rank(pool.outputs[0])});
      add_reader(tensor, 1,
                 {undoes ? Reader::Kind::Gate : Reader::Kind::Pool, {index_.position(mul), input}, *product});
    }
  }

  std::optional<Source> source_of(const Site& site) const {
    if (site.has_float_readers || site.axis < 0) return std::nullopt;
    Source source{.tensors = {site.tensor}};
    const auto step_back = [&](std::initializer_list<std::string_view> ops) -> const Node* {
      const Node* node = index_.producer(source.tensors.back());
      if (!node || std::ranges::count(ops, node->op) == 0 || node->has_output(1) ||
          !index_.sole_consumer(node->inputs[0]))
        return nullptr;
      source.tensors.push_back(node->inputs[0]);
      return node;
    };
    step_back({"MaxPool"});
    if (const Node* activation = step_back({"Relu", "Clip", "LeakyRelu", "PRelu"}))
      source.activation = index_.position(*activation);

    const std::string result = source.tensors.back();
    source.through_add = product_of_sum_.contains(result);
    if (!source.through_add && !product_of_.contains(result)) return std::nullopt;
    source.product = (source.through_add ? product_of_sum_ : product_of_).at(result);
    if (placement_.products[source.product].form.axis != site.axis) return std::nullopt;
    std::ranges::reverse(source.tensors);
    return source;
  }

  const Graph& graph_;
  GraphIndex index_;
  const GraphFacts& facts_;
  int64_t batch_;
  const Target& target_;
  HasRange has_range_;
  Placement placement_;
  // The most products on any path to each tensor.
  NameMap<int64_t> depth_;
  std::unordered_map<std::string, size_t> site_of_, product_of_, product_of_sum_;
};

compiler::TensorNames results_of(const Graph& graph) {
  compiler::TensorNames all;
  for (const Node& node : graph.nodes) all.insert(node.outputs.begin(), node.outputs.end());
  return all;
}

Graph specialised(Graph graph, const NamedShapes& shapes, const compiler::TensorNames& kept) {
  compiler::specialise_keeping(graph, shapes, kept);
  return graph;
}

}  // namespace

SizedGraph::SizedGraph(Graph graph, const NamedShapes& shapes)
    : all(results_of(graph)), planned(specialised(std::move(graph), shapes, all)), stand_ins(planned) {}

Placement place_layers(const Graph& graph, const SizedGraph& sized, int64_t batch, const Target& target,
                       const HasRange& has_range) {
  const compiler::TensorNames nothing;
  return Placer(graph, GraphFacts(sized.planned, sized.stand_ins.types, nothing), batch, target, has_range)
      .place();
}

}  // namespace octavo::quantization
