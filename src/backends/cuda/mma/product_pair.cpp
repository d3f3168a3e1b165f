#include "backends/cuda/mma/product_pair.h"

#include <algorithm>

#include "backends/cuda/epilogue/conv_epilogue.h"
#include "backends/cuda/jit/instance.h"
#include "backends/cuda/weights.h"
#include "tensor/dtype.h"

namespace octavo::cuda {
namespace {

const ir::ConvLayer* plain_product(const LayerCursor& cursor, size_t ahead) {
  const ir::ConvLayer* conv = cursor.conv(DType::Int8, ahead);
  return conv && conv->geometry.is_matrix_product() && conv->geometry.groups == 1 &&
                 conv->geometry.input_channels > 4 && cursor.program[conv->input].pitch % 16 == 0 &&
                 conv->epilogue.row_class.empty()
             ? conv
             : nullptr;
}

std::vector<std::byte> pack_stages(const ir::ConvLayer& first, const ir::ConvLayer& second,
                                   const PairForm& form) {
  const WeightMatrix expansion(first, conv_problems(first.geometry)[0], 4, DepthOrder::Fragment),
      reduction(second, conv_problems(second.geometry)[0], quad_step_of(form.second), DepthOrder::Fragment);
  std::vector<std::byte> stages;
  for (int hidden = 0; hidden < first.geometry.output_channels; hidden += kFragmentColumns) {
    for (int i = 0; i < form.inputs; ++i)
      expansion.append_block(hidden, kFragmentColumns, i * kFragmentColumns, kFragmentColumns, stages);
    reduction.append_block(0, form.outputs * kFragmentColumns, hidden, kFragmentColumns, stages);
  }
  return stages;
}

class PairKernel final : public InstanceKernel {
 public:
  PairKernel(Code code, const LayerCursor& cursor, runtime::WeightCache& cache, const PairForm& form)
      : InstanceKernel(std::move(code), cursor.device),
        input_(cursor.conv(DType::Int8)->input),
        first_(cursor.program, cursor.conv(DType::Int8)->epilogue, cache),
        second_(cursor.program, cursor.conv(DType::Int8, 1)->epilogue, cache) {
    const ir::ConvLayer &first = *cursor.conv(DType::Int8), &second = *cursor.conv(DType::Int8, 1);
    weights_ = cache.packed(fmt::format("cuda pair 1 {} {}", form.second.run, first.weights.digest),
                            second.weights.digest, [&] { return pack_stages(first, second, form); });
    args_ = {.input = byte_input(cursor.program[input_]),
             .weights = weights_.data<uint8_t>(),
             .rows = static_cast<int>(first.geometry.output_rows()),
             .inputs = static_cast<int>(first.geometry.input_channels),
             .hidden = static_cast<int>(first.geometry.output_channels),
             .outputs = static_cast<int>(second.geometry.output_channels)};
    grid_ = {dim3(ceil_div(args_.rows, form.rows())), 32 * form.warps, form.stages * form.stage_bytes()};
  }

  void run(const runtime::Launch& launch) const override {
    PairArgs args = args_;
    args.input.data = launch.address<uint8_t>(input_);
    args.backwards = Stream::of(launch).next_pass_is_backwards();
    args.first = first_.bind(launch);
    args.second = second_.bind(launch);
    function_.launch(Stream::of(launch), grid_, &args);
  }

 private:
  ir::ValueId input_;
  runtime::LoadedEpilogue first_, second_;
  runtime::Buffer weights_;
  PairArgs args_;
  Grid grid_;
};

// Nothing unless the layer and the next are such a pair.
std::optional<PairForm> match_pair(const LayerCursor& cursor) {
  const ir::Program& program = cursor.program;
  const ir::ConvLayer *first = plain_product(cursor, 0), *second = plain_product(cursor, 1);
  if (!first || !second || first->epilogue.outputs.size() > 1) return {};
  const ir::ValueId hidden = first->epilogue.outputs[0].value;
  const bool rereads_hidden = second->epilogue.combine != ir::Combine::None &&
                              program.owner(second->epilogue.operand) == program.owner(hidden);
  if (second->input != hidden || rereads_hidden) return {};
  return PairForm{.inputs = static_cast<int>(ceil_div(first->geometry.input_channels, kFragmentColumns)),
                  .outputs = static_cast<int>(ceil_div(second->geometry.output_channels, kFragmentColumns)),
                  .is_input_signed = byte_input(program[first->input]).is_signed,
                  .is_hidden_signed = byte_input(program[hidden]).is_signed,
                  .stores_hidden = program.is_needed_from(cursor.position + 2, hidden),
                  .first = form_in_runs(program, first->epilogue, 16),
                  .second = form_of(program, second->epilogue, kFragmentColumns)};
}

}  // namespace

void offer_product_pair(const LayerCursor& cursor, Tactics& tactics) {
  std::optional<PairForm> form = match_pair(cursor);
  if (!form) return;
  const DeviceSpec& device = cursor.device;
  const int operand_registers =
      form->first.combine == ir::Combine::None ? 0 : 8 * form->first.operand.element_bytes();
  for (const auto& [warps, fragments] : {std::pair{4, 2}, {4, 1}, {8, 1}}) {
    form->warps = warps;
    form->fragments = fragments;
    // A thread holds its input, the sums of both products and an operand, and needs some registers more. On
    // Turing the weights pass through them too.
    const int registers = fragments * (8 * form->inputs + 32 + 32 * form->outputs + operand_registers) +
                          (device.has_async_copies() ? 48 : 64);
    form->blocks = std::min(blocks_with_registers(32 * warps, registers),
                            device.blocks_that_fit(32 * warps, 2 * form->stage_bytes()));
    if (form->blocks * warps < 8) continue;
    form->stages = std::min(device.shared_bytes_per_block_when(form->blocks) / form->stage_bytes(),
                            device.has_async_copies() ? 3 : 2);
    tactics.push_back(make_instance_tactic<PairKernel>(
        fmt::format("mma pair {} rows warps {}", form->rows(), warps), 2,
        instance_text("mma/product_pair.jit.cuh", "ProductPair", *form),
        {32 * warps, form->stages * form->stage_bytes(), form->blocks}, cursor, *form));
  }
}

}  // namespace octavo::cuda
