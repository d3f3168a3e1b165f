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
    args_.strips = ceil_div(args_.rows, form.strip_rows());
    int blocks = ceil_div(args_.strips, form.warps);
    if (form.keeps_weights) blocks = std::min(blocks, cursor.device.multiprocessors * form.blocks);
    grid_ = {dim3(blocks), 32 * form.warps, form.stages * form.stage_bytes()};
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

// Gives `form` the smallest blocks that fill a multiprocessor's registers, and the stages that those have
// room for. False if fewer than eight warps fit.
bool share_pairs_multiprocessor(const DeviceSpec& device, int steps, PairForm& form) {
  // A thread holds its input, the sums of both products and an operand, and needs some registers more.
  const int operand = form.first.combine == ir::Combine::None ? 0 : 8 * form.first.operand.element_bytes();
  const int registers = form.fragments * (8 * form.inputs + 32 + 32 * form.outputs + operand) +
                        (device.has_async_copies() ? 56 : 64);
  const int teams = std::min(blocks_with_registers(128, registers), 4);
  const auto fits = [&] {
    return form.stages * form.stage_bytes() <= device.shared_bytes_per_block_when(form.blocks);
  };
  if (teams < 2) return false;
  for (form.blocks = teams; form.blocks > (form.keeps_weights ? 0 : 1); --form.blocks) {
    form.warps = form.keeps_weights ? 4 * (teams / form.blocks) : 4;
    form.stages = form.keeps_weights ? steps : device.has_async_copies() ? 3 : 2;
    if (!form.keeps_weights && !fits()) form.stages = 2;
    if (fits() && (!form.keeps_weights || teams % form.blocks == 0)) return true;
  }
  return false;
}

}  // namespace

void offer_product_pair(const LayerCursor& cursor, Tactics& tactics) {
  // With more, the offsets of the weights could pass 31 bits.
  constexpr int64_t kMostHidden = 1 << 16;
  std::optional<PairForm> form = match_pair(cursor);
  if (!form) return;
  const int64_t hidden = cursor.conv(DType::Int8)->geometry.output_channels;
  for (const auto& [fragments, keeps_weights] : {std::pair{2, true}, {2, false}, {1, true}, {1, false}}) {
    form->fragments = fragments;
    form->keeps_weights = keeps_weights;
    if (hidden > kMostHidden ||
        !share_pairs_multiprocessor(cursor.device, static_cast<int>(ceil_div(hidden, kFragmentColumns)),
                                    *form))
      continue;
    tactics.push_back(make_instance_tactic<PairKernel>(
        fmt::format("mma pair x{}{}", form->strip_rows(), keeps_weights ? " persistent" : ""), 2,
        instance_text("mma/product_pair.jit.cuh", "ProductPair", *form),
        {32 * form->warps, form->stages * form->stage_bytes(), form->blocks}, cursor, *form));
  }
}

}  // namespace octavo::cuda
