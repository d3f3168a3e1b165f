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

struct PairLayers {
  // The shortcut may be null.
  const ir::ConvLayer *shortcut, *first, *second;

  size_t count() const { return shortcut ? 3 : 2; }
  ir::ValueId hidden() const { return first->epilogue.outputs[0].value; }
};

int fragments_of(int64_t channels) { return static_cast<int>(ceil_div(channels, kFragmentColumns)); }

std::vector<std::byte> pack_stages(const PairLayers& layers, const PairForm& form) {
  const auto matrix_of = [](const ir::ConvLayer& conv, int quad_step) {
    return WeightMatrix(conv, conv_problems(conv.geometry)[0], quad_step, DepthOrder::Fragment);
  };
  const WeightMatrix first = matrix_of(*layers.first, 4),
                     second = matrix_of(*layers.second, quad_step_of(form.second));
  const auto shortcut = layers.shortcut ? std::optional(matrix_of(*layers.shortcut, 4)) : std::nullopt;
  std::vector<std::byte> stages;
  for (int hidden = 0; hidden < layers.first->geometry.output_channels; hidden += kFragmentColumns) {
    for (int i = 0; shortcut && i < form.shortcut_inputs; ++i)
      shortcut->append_block(hidden, kFragmentColumns, i * kFragmentColumns, kFragmentColumns, stages);
    for (int i = 0; i < form.inputs; ++i)
      first.append_block(hidden, kFragmentColumns, i * kFragmentColumns, kFragmentColumns, stages);
    second.append_block(0, form.outputs * kFragmentColumns, hidden, kFragmentColumns, stages);
  }
  return stages;
}

class PairKernel final : public InstanceKernel {
 public:
  PairKernel(Code code, const LayerCursor& cursor, runtime::WeightCache& cache, const PairLayers& layers,
             const PairForm& form)
      : InstanceKernel(std::move(code), cursor.device),
        layers_(layers),
        first_(cursor.program, layers.first->epilogue, cache),
        second_(cursor.program, layers.second->epilogue, cache) {
    const auto& [shortcut, first, second] = layers;
    weights_ = cache.packed(fmt::format("cuda pair 1 {} {} {}", form.second.run, first->weights.digest,
                                        shortcut ? shortcut->weights.digest : 0),
                            second->weights.digest, [&] { return pack_stages(layers, form); });
    args_ = {.input = byte_input(cursor.program[first->input]),
             .weights = weights_.data<uint8_t>(),
             .rows = static_cast<int>(first->geometry.output_rows()),
             .inputs = static_cast<int>(first->geometry.input_channels),
             .hidden = static_cast<int>(first->geometry.output_channels),
             .outputs = static_cast<int>(second->geometry.output_channels)};
    if (shortcut) {
      shortcut_.emplace(cursor.program, shortcut->epilogue, cache);
      args_.shortcut_input = byte_input(cursor.program[shortcut->input]);
      args_.shortcut_inputs = static_cast<int>(shortcut->geometry.input_channels);
    }
    args_.strips = ceil_div(args_.rows, form.strip_rows());
    int blocks = ceil_div(args_.strips, form.warps);
    if (form.keeps_weights) blocks = std::min(blocks, cursor.device.multiprocessors * form.blocks);
    grid_ = {dim3(blocks), 32 * form.warps, form.stages * form.stage_bytes()};
  }

  void run(const runtime::Launch& launch) const override {
    PairArgs args = args_;
    if (shortcut_) {
      args.shortcut_input.data = launch.address<uint8_t>(layers_.shortcut->input);
      args.shortcut = shortcut_->bind(launch);
    }
    args.input.data = launch.address<uint8_t>(layers_.first->input);
    args.backwards = Stream::of(launch).next_pass_is_backwards();
    args.first = first_.bind(launch);
    args.second = second_.bind(launch);
    function_.launch(Stream::of(launch), grid_, &args);
  }

 private:
  PairLayers layers_;
  std::optional<runtime::LoadedEpilogue> shortcut_;
  runtime::LoadedEpilogue first_, second_;
  runtime::Buffer weights_;
  PairArgs args_;
  Grid grid_;
};

// Whether the cursor's layer makes nothing but the next one's operand.
bool is_shortcut(const LayerCursor& cursor) {
  const ir::ConvLayer *shortcut = plain_product(cursor, 0), *next = plain_product(cursor, 1);
  if (!shortcut || !next || shortcut->epilogue.outputs.size() > 1 ||
      shortcut->epilogue.combine != ir::Combine::None)
    return false;
  const ir::ValueId result = shortcut->epilogue.outputs[0].value;
  return next->epilogue.combine != ir::Combine::None && next->epilogue.operand == result &&
         next->geometry.output_rows() == shortcut->geometry.output_rows() &&
         cursor.program.owner(next->input) != cursor.program.owner(result) &&
         !cursor.program.is_needed_from(cursor.position + 2, result);
}

// Nothing unless a pair starts at the cursor.
std::optional<PairLayers> match_pair(const LayerCursor& cursor) {
  const size_t before = is_shortcut(cursor);
  const PairLayers layers{before ? plain_product(cursor, 0) : nullptr, plain_product(cursor, before),
                          plain_product(cursor, before + 1)};
  if (!layers.first || !layers.second || layers.first->epilogue.outputs.size() > 1) return {};
  const ir::Epilogue& last = layers.second->epilogue;
  const bool rereads_hidden = last.combine != ir::Combine::None &&
                              cursor.program.owner(last.operand) == cursor.program.owner(layers.hidden());
  if (layers.second->input != layers.hidden() || rereads_hidden) return {};
  return layers;
}

PairForm pair_form(const LayerCursor& cursor, const PairLayers& layers) {
  const ir::Program& program = cursor.program;
  PairForm form{.inputs = fragments_of(layers.first->geometry.input_channels),
                .outputs = fragments_of(layers.second->geometry.output_channels),
                .is_input_signed = byte_input(program[layers.first->input]).is_signed,
                .is_hidden_signed = byte_input(program[layers.hidden()]).is_signed,
                .stores_hidden = program.is_needed_from(cursor.position + layers.count(), layers.hidden()),
                .first = form_in_runs(program, layers.first->epilogue, 16),
                .second = form_of(program, layers.second->epilogue, kFragmentColumns)};
  if (layers.shortcut) {
    form.shortcut_inputs = fragments_of(layers.shortcut->geometry.input_channels);
    form.is_shortcut_signed = byte_input(program[layers.shortcut->input]).is_signed;
    form.shortcut = form_in_runs(program, layers.shortcut->epilogue, 16);
  }
  return form;
}

// Gives `form` the smallest blocks that fill a multiprocessor's registers, and the stages that those have
// room for. False if fewer than eight warps fit.
bool share_pairs_multiprocessor(const DeviceSpec& device, int steps, PairForm& form) {
  // A thread holds its inputs, the sums of both products and an operand, and needs some registers more.
  const int operand = form.first.combine == ir::Combine::None ? 0 : 8 * form.first.operand.element_bytes();
  const int registers =
      form.fragments * (8 * (form.shortcut_inputs + form.inputs) + 32 + 32 * form.outputs + operand) +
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
  const std::optional<PairLayers> layers = match_pair(cursor);
  if (!layers || layers->first->geometry.output_channels > kMostHidden) return;
  PairForm form = pair_form(cursor, *layers);
  for (const auto& [fragments, keeps_weights] : {std::pair{2, true}, {2, false}, {1, true}, {1, false}}) {
    form.fragments = fragments;
    form.keeps_weights = keeps_weights;
    if (!share_pairs_multiprocessor(cursor.device, fragments_of(layers->first->geometry.output_channels),
                                    form))
      continue;
    tactics.push_back(make_instance_tactic<PairKernel>(
        fmt::format("mma {}pair x{}{}", layers->shortcut ? "shortcut + " : "", form.strip_rows(),
                    keeps_weights ? " persistent" : ""),
        layers->count(), instance_text("mma/product_pair.jit.cuh", "ProductPair", form),
        {32 * form.warps, form.stages * form.stage_bytes(), form.blocks}, cursor, *layers, form));
    // On few rows, each product waits for the one before it as long as for a launch.
    tactics.back().effort.launches = static_cast<double>(layers->count());
  }
}

}  // namespace octavo::cuda
