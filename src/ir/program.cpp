#include "ir/program.h"

#include "base/error.h"
#include "base/text.h"
#include "ir/nodes/forms.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace octavo::ir {
namespace {

std::string describe(const Window& w) {
  return fmt::format(" k{}s{}d{}p{}", w.kernel, w.stride, w.dilation, w.pad_begin);
}

std::string describe(const ConvLayer& conv) {
  const ConvGeometry& geometry = conv.geometry;
  return fmt::format("{} g{}{}{}", geometry.transposed ? "deconv" : "conv", geometry.groups,
                     describe(geometry.height), describe(geometry.width));
}

std::string describe(const PoolLayer& pool) {
  return fmt::format("pool{}{}{}", static_cast<int>(pool.kind), describe(pool.height), describe(pool.width));
}

std::string describe(const ResampleLayer& layer) {
  return fmt::format("resample {}x{}", layer.height.tap_count, layer.width.tap_count);
}

std::string describe(const PointwiseLayer& /*pointwise*/) { return "pointwise"; }

std::string describe(const NormLayer& norm) { return norm.centred ? "norm" : "rms norm"; }

std::string describe(const AttentionLayer& layer) {
  return fmt::format("attention h{}q{}k{}{}{}", layer.heads, layer.queries, layer.keys,
                     layer.head_size != layer.value_size ? fmt::format("d{}", layer.head_size) : "",
                     layer.allows_half ? " half" : "");
}

std::string describe(const RegionLayer& layer) { return "region " + join(layer.operators, "+"); }

std::string describe(const NodeLayer& layer) { return layer.node.op; }

std::string describe(const Value& value) {
  return fmt::format(" {}{}:{}@{}/{}", name_of(value.type), value.is_non_negative() ? "+" : "",
                     format_shape(value.shape), value.channel_axis, value.pitch);
}

}  // namespace

ValueId Program::add(Value value) {
  values.push_back(std::move(value));
  return static_cast<ValueId>(values.size() - 1);
}

void Program::index_readers() {
  needed_until_.assign(values.size(), 0);
  for (size_t position = 0; position < layers.size(); ++position) {
    for (const ValueId id : layers[position].reads()) needed_until_[owner(id)] = position + 1;
  }
  for (const auto* exposed : {&outputs, &observed}) {
    for (const ValueId id : *exposed) needed_until_[owner(id)] = layers.size() + 1;
  }
}

bool is_exact(const Program& program, const Layer& layer) {
  if (const auto* region = layer.as<RegionLayer>()) return expr::is_exact(region->region);
  if (const auto* node = layer.as<NodeLayer>()) return is_exact(node_form(program, *node));
  const auto* pool = layer.as<PoolLayer>();
  const bool sums = layer.as<ConvLayer>() || layer.as<NormLayer>() || layer.as<AttentionLayer>() ||
                    (pool && pool->kind != PoolLayer::Kind::Max);
  return layer.epilogue() && layer.epilogue()->activation.is_exact() &&
         !(sums && is_float(program[layer.reads()[0]].type));
}

std::string signature(const Program& program, const Layer& layer) {
  std::string text = std::visit([](const auto& work) { return describe(work); }, layer.work);
  for (const ValueId id : layer.reads()) text += describe(program[id]);
  text += " ->";
  for (const ValueId id : layer.writes()) text += describe(program[id]);
  if (const Epilogue* epilogue = layer.epilogue()) {
    text += fmt::format(" a{}c{}b{}", static_cast<int>(epilogue->activation.kind),
                        static_cast<int>(epilogue->combine), !epilogue->row_class.empty());
    for (const Epilogue::Output& output : epilogue->outputs)
      text += output.channel_scale.empty() ? " o" : " oc";
  }
  return text;
}

}  // namespace octavo::ir
