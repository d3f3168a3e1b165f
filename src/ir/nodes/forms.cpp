#include "ir/nodes/forms.h"

#include <algorithm>
#include <optional>

#include "ops/bounded/operators.h"
#include "ops/kernel.h"

namespace octavo::ir {
namespace {

// Kernels that sort hold a position along the axis in an int, with room for padding.
constexpr int64_t kLongestSortedAxis = 1 << 30;

std::optional<Stored> stored_as(DType type) {
  switch (type) {
    case DType::Float32:
      return Stored::Float32;
    case DType::Bool:
      return Stored::Bool;
    case DType::Int8:
      return Stored::Int8;
    case DType::UInt8:
      return Stored::UInt8;
    case DType::Int16:
      return Stored::Int16;
    case DType::UInt16:
      return Stored::UInt16;
    case DType::Int32:
      return Stored::Int32;
    case DType::UInt32:
      return Stored::UInt32;
    case DType::Int64:
    case DType::UInt64:
      return Stored::Int64;
    default:
      return std::nullopt;
  }
}

AxisRows rows_along(const Shape& shape, int64_t axis) {
  const ops::AroundAxis around(shape, axis);
  return {around.outer, around.length, around.inner};
}

NodeForm top_k_form(const Program& program, const NodeLayer& layer, Stored type) {
  const int64_t axis = layer.node.integer("axis", -1);
  const AxisRows rows = rows_along(program[layer.inputs[0]].shape, axis);
  if (rows.length > kLongestSortedAxis) return {};
  const Value& result = program[layer.outputs[layer.outputs[0] == kNoValue ? 1 : 0]];
  return TopKForm{type, rows, rows_along(result.shape, axis).length, layer.node.integer("largest", 1) != 0};
}

NodeForm cum_sum_form(const Program& program, const NodeLayer& layer, Stored type) {
  const Tensor& axis = program[layer.inputs[1]].constant;
  if (!axis) return {};
  return CumSumForm{type, rows_along(program[layer.inputs[0]].shape, ops::scalar_integer(axis)),
                    layer.node.integer("exclusive", 0) != 0, layer.node.integer("reverse", 0) != 0};
}

void aim_at_elements(const Shape& data, const Shape& indices, int64_t axis, ScatterForm& form) {
  Shape strides = strides_of(data);
  form.updates = rows_along(indices, axis);
  form.indexed[form.indexed_count++] = {data[axis], std::exchange(strides[axis], 0)};
  for (size_t i = data.size(); i-- > 0;) {
    ScatterForm::Axis* last = form.placed_count > 0 ? &form.placed[form.placed_count - 1] : nullptr;
    // Each axis costs a division, so those that continue the one before are joined to it.
    if (last && strides[i] == last->length * last->stride) {
      last->length *= indices[i];
    } else if (indices[i] != 1) {
      form.placed[form.placed_count++] = {indices[i], strides[i]};
    }
  }
}

void aim_at_slices(const Shape& data, const Shape& indices, ScatterForm& form) {
  const int64_t depth = indices.back();
  const Shape strides = strides_of(data);
  form.width = strides[depth - 1];
  form.updates.length = element_count(indices) / depth;
  for (int64_t i = 0; i < depth; ++i) form.indexed[form.indexed_count++] = {data[i], strides[i] / form.width};
}

NodeForm scatter_form(const Program& program, const NodeLayer& layer, Stored type) {
  const Value &data = program[layer.inputs[0]], &indices = program[layer.inputs[1]];
  const int64_t rank = std::ssize(data.shape);
  if (rank > ScatterForm::kMostAxes) return {};
  ScatterForm form{.type = type,
                   .index_type = *stored_as(indices.type),
                   .mode = static_cast<ScatterMode>(ops::choice_of(
                       layer.node, "reduction", {"none", "add", "mul", "max", "min", "mean"}))};
  if (layer.node.op == "ScatterND") {
    aim_at_slices(data.shape, indices.shape, form);
  } else {
    aim_at_elements(data.shape, indices.shape, normalise_axis(layer.node.integer("axis", 0), rank), form);
  }
  form.slices = element_count(data.shape) / form.width;
  return form.updates.length > kLongestSortedAxis ? NodeForm() : form;
}

NodeForm roi_align_form(const Program& program, const NodeLayer& layer) {
  const Node& node = layer.node;
  const Shape &input = program[layer.inputs[0]].shape, &output = program[layer.outputs[0]].shape;
  const Stored index_type = *stored_as(program[layer.inputs[2]].type);
  if (index_type == Stored::Float32 ||
      std::max({input[2], input[3], output[2], output[3]}) > RoiAlignForm::kLongestSide)
    return {};
  return RoiAlignForm{.boxes = output[0],
                      .images = input[0],
                      .channels = input[1],
                      .height = static_cast<int>(input[2]),
                      .width = static_cast<int>(input[3]),
                      .output_height = static_cast<int>(output[2]),
                      .output_width = static_cast<int>(output[3]),
                      .scale = node.real("spatial_scale", 1),
                      .shift = node.text("coordinate_transformation_mode", "") == "half_pixel" ? 0.5f : 0,
                      .sampling_ratio = static_cast<float>(node.integer("sampling_ratio", 0)),
                      .maximum = node.text("mode", "avg") == "max",
                      .index_type = index_type,
                      .is_counted = node.op == ops::kCountedRoiAlign};
}

NodeForm compact_form(const Program& program, const NodeLayer& layer) {
  const int64_t length = program[layer.outputs[0]].shape[0];
  return length > kLongestSortedAxis ? NodeForm() : CompactForm{length};
}

NodeForm suppress_form(const Program& program, const NodeLayer& layer) {
  const Shape &scores = program[layer.inputs[1]].shape, room = to_integers(program[layer.inputs[5]].constant);
  if (element_count(scores) > kLongestSortedAxis) return {};
  return SuppressForm{.images = scores[0],
                      .classes = scores[1],
                      .boxes = scores[2],
                      .row_capacity = room[0],
                      .capacity = room[1],
                      .centred = layer.node.integer("center_point_box", 0) != 0};
}

}  // namespace

NodeForm node_form(const Program& program, const NodeLayer& layer) {
  const auto is_absent = [](ValueId id) { return id == kNoValue; };
  const auto suits = [&](ValueId id) {
    return is_absent(id) || (program[id].is_plain() && stored_as(program[id].type));
  };
  if (layer.inputs.empty() || is_absent(layer.inputs[0]) || std::ranges::all_of(layer.outputs, is_absent) ||
      !std::ranges::all_of(layer.inputs, suits) || !std::ranges::all_of(layer.outputs, suits) ||
      program[layer.inputs[0]].byte_size() == 0)
    return {};
  const std::string& op = layer.node.op;
  const Stored type = *stored_as(program[layer.inputs[0]].type);
  if (op == "TopK") return top_k_form(program, layer, type);
  if (op == "CumSum") return cum_sum_form(program, layer, type);
  if (op == "ScatterElements" || op == "ScatterND") return scatter_form(program, layer, type);
  if (op == "RoiAlign" || op == ops::kCountedRoiAlign) return roi_align_form(program, layer);
  if (op == ops::kCompact) return compact_form(program, layer);
  if (op == ops::kSuppress) return suppress_form(program, layer);
  return {};
}

bool is_exact(const NodeForm& form) {
  const auto* sum = std::get_if<CumSumForm>(&form);
  return sum ? sum->type != Stored::Float32 : !std::holds_alternative<std::monostate>(form);
}

}  // namespace octavo::ir
