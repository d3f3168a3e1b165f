#include "backends/cuda/kernels/excite.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "backends/cuda/epilogue/conv_epilogue.h"
#include "backends/cuda/jit/instance.h"
#include "runtime/weight_cache.h"

namespace octavo::cuda {
namespace {

// A global average pool, the products that follow from it, and perhaps the layer that they gate.
struct ExciteLayers {
  const ir::PoolLayer* pool = nullptr;
  std::vector<const ir::ConvLayer*> products;
  const ir::PointwiseLayer* gate = nullptr;

  size_t stage_count() const { return 1 + products.size(); }
  size_t count() const { return stage_count() + (gate != nullptr); }
  const ir::Epilogue& stage(size_t index) const {
    return index ? products[index - 1]->epilogue : pool->epilogue;
  }
  ir::ValueId result() const { return stage(products.size()).outputs[0].value; }
};

bool is_channel_map(const ir::Epilogue& epilogue) {
  return epilogue.combine == ir::Combine::None && epilogue.outputs.size() == 1 &&
         epilogue.row_class.empty() && epilogue.activation.kind != ir::ActivationKind::PRelu;
}

// Whether `read`, which the next layer reads, is all of the last stage's result, and no later layer needs it.
bool takes_result(const LayerCursor& cursor, const ExciteLayers& layers, ir::ValueId read) {
  const ir::Program& program = cursor.program;
  const ir::Value &given = program[layers.result()], &taken = program[read];
  return program.owner(read) == layers.result() && taken.offset == 0 && taken.rows() == given.rows() &&
         taken.channels() == given.channels() && (taken.rows() == 1 || taken.pitch == given.pitch) &&
         !program.is_needed_from(cursor.position + layers.count() + 1, read);
}

// With no products if the layers are not of this kind.
ExciteLayers find_excite(const LayerCursor& cursor) {
  const ir::Program& program = cursor.program;
  ExciteLayers layers{cursor.layer<ir::PoolLayer>()};
  if (!layers.pool || !layers.pool->is_global() || layers.pool->kind == ir::PoolLayer::Kind::Max ||
      !is_channel_map(layers.pool->epilogue))
    return {};
  while (layers.stage_count() < kMostExciteStages) {
    const ir::ConvLayer* conv = cursor.conv(DType::Int8, layers.count());
    if (!conv || !conv->geometry.is_matrix_product() || !is_channel_map(conv->epilogue) ||
        !takes_result(cursor, layers, conv->input))
      break;
    layers.products.push_back(conv);
  }
  const auto* gate = cursor.layer<ir::PointwiseLayer>(layers.count());
  if (!gate || gate->epilogue.combine == ir::Combine::None ||
      !takes_result(cursor, layers, gate->epilogue.operand))
    return layers;
  const ir::Value &pooled = program[layers.pool->input], &gated = program[gate->input];
  if (gated.rows() == pooled.rows() && gated.channels() == pooled.channels() &&
      program.owner(gate->input) != layers.result() &&
      gated.channel_axis == program[gate->epilogue.outputs[0].value].channel_axis)
    layers.gate = gate;
  return layers;
}

ExciteForm excite_form(const ir::Program& program, const ExciteLayers& layers) {
  ExciteForm form{.pooled = form_of(program[layers.pool->input], ExciteForm::kRun),
                  .stage_count = static_cast<int>(layers.stage_count())};
  for (int i = 0; i < form.stage_count; ++i) {
    const ir::Epilogue& stage = layers.stage(i);
    form.stages[i] = {stage.activation.kind, runtime::element_of(program[stage.outputs[0].value].type)};
  }
  if (!layers.gate) return form;
  form.has_gate = true;
  form.gated = form_of(program[layers.gate->input], ExciteForm::kRun);
  form.epilogue = form_in_runs(program, layers.gate->epilogue, ExciteForm::kRun);
  return form;
}

struct ExcitePlan {
  ExciteArgs args;
  int shared_bytes = 0;
};

ExcitePlan plan_excite(const ir::Program& program, const ExciteLayers& layers, int log_blocks) {
  const ir::Value& pooled = program[layers.pool->input];
  const int runs = static_cast<int>(ceil_div(pooled.channels(), ExciteForm::kRun));
  const int pixels = static_cast<int>(pooled.rows() / layers.pool->batch);
  ExcitePlan plan{{.pooled = runtime::operand_args(pooled),
                   .pixels = pixels,
                   .log_blocks = log_blocks,
                   .runs = Divisor(runs),
                   .lines = std::min(ExciteForm::kThreads / runs, ceil_div(pixels, 1 << log_blocks))}};
  ExciteArgs& args = plan.args;
  if (layers.gate) args.gated = runtime::operand_args(program[layers.gate->input]);
  const auto reserve = [&](int bytes) {
    return std::exchange(plan.shared_bytes, plan.shared_bytes + round_up(bytes, 16));
  };
  const auto stages = std::span(args.stages).first(layers.stage_count());
  for (size_t i = 0; i < stages.size(); ++i) {
    ExciteArgs::Stage& stage = stages[i];
    const ir::Value& result = program[layers.stage(i).outputs[0].value];
    stage.channels = static_cast<int>(result.channels());
    stage.share = i ? ceil_div(stage.channels, 1 << log_blocks) : stage.channels;
    stage.zero_point = result.quantization.zero_point;
    stage.activation = layers.stage(i).activation;
    stage.maps_offset = reserve(stage.share * static_cast<int>(sizeof(ChannelMap)));
    if (i == 0) continue;
    const int chunks = ceil_div(stages[i - 1].channels, 16);
    const int sharers = std::max(std::min({ExciteForm::kThreads / stage.share, chunks / 2, 32}), 1);
    stage.log_sharers = std::bit_width(static_cast<unsigned>(sharers)) - 1;
    stage.steps = ceil_div(chunks, 1 << stage.log_sharers);
    stage.weights_offset = reserve(16 * stage.steps * stage.threads());
  }
  args.table_bytes = plan.shared_bytes;
  args.sums_offset = reserve(4 * args.lines * runs * ExciteForm::kRun);
  // A product's last step overhangs its input, where its weights are zero.
  for (size_t i = 0; i < stages.size(); ++i) {
    stages[i].result_offset =
        reserve(i + 1 < stages.size() ? 16 * stages[i + 1].steps << stages[i + 1].log_sharers
                                      : 4 * round_up(stages[i].channels, 16));
  }
  return plan;
}

// Writes one block's maps and weights of a stage into its tables. `product` is null for the pool.
void pack_stage(const ExciteArgs::Stage& stage, const ir::Epilogue& epilogue, const ir::ConvLayer* product,
                int first_channel, std::byte* tables) {
  const ir::Epilogue::Output& output = epilogue.outputs[0];
  const bool by_channel = !output.channel_scale.empty();
  for (int index = 0; index < stage.share && first_channel + index < stage.channels; ++index) {
    const int channel = first_channel + index;
    // Adding minus zero changes nothing, not even the sign of a zero.
    const ChannelMap map{epilogue.multiplier[channel], epilogue.bias[channel],
                         by_channel ? output.channel_scale[channel] : output.scale,
                         by_channel ? output.channel_offset[channel] : -0.f};
    std::memcpy(tables + stage.maps_offset + index * sizeof map, &map, sizeof map);
    if (!product) continue;
    const Bytes weights = product->weights.tensor.bytes();
    for (int input = 0; input < product->geometry.input_channels; ++input) {
      const int step = input / 16 >> stage.log_sharers, part = input / 16 - (step << stage.log_sharers);
      const int thread = (index << stage.log_sharers) + part;
      tables[stage.weights_offset + 16 * (step * stage.threads() + thread) + input % 16] =
          weights[product->weights.index(0, channel, input, 0)];
    }
  }
}

class ExciteKernel final : public InstanceKernel {
 public:
  ExciteKernel(Code code, const LayerCursor& cursor, runtime::WeightCache& cache, const ExciteLayers& layers,
               const ExcitePlan& plan)
      : InstanceKernel(std::move(code), cursor.device),
        layers_(layers),
        epilogue_(cursor.program, layers.gate ? layers.gate->epilogue : layers.products.back()->epilogue,
                  cache),
        args_(plan.args) {
    const int blocks = 1 << args_.log_blocks;
    grid_ = {dim3(blocks * layers.pool->batch), ExciteForm::kThreads, plan.shared_bytes, blocks};
    std::vector<std::byte> tables(static_cast<size_t>(blocks) * args_.table_bytes);
    for (int block = 0; block < blocks; ++block) {
      for (size_t i = 0; i < layers.stage_count(); ++i) {
        pack_stage(args_.stages[i], layers.stage(i), i ? layers.products[i - 1] : nullptr,
                   i ? block * args_.stages[i].share : 0,
                   &tables[static_cast<size_t>(block) * args_.table_bytes]);
      }
    }
    tables_ = cache.copy_of(tables);
    args_.tables = tables_.data<uint8_t>();
  }

  void run(const runtime::Launch& launch) const override {
    ExciteArgs args = args_;
    args.pooled.data = launch.address(layers_.pool->input);
    if (layers_.gate) args.gated.data = launch.address(layers_.gate->input);
    args.epilogue = epilogue_.bind(launch);
    function_.launch(Stream::of(launch), grid_, &args);
  }

 private:
  ExciteLayers layers_;
  runtime::LoadedEpilogue epilogue_;
  ExciteArgs args_;
  runtime::Buffer tables_;
  Grid grid_;
};

void offer_excite_clusters(const LayerCursor& cursor, const ExciteLayers& layers, Tactics& tactics) {
  const Device& device = cursor.device;
  const std::string text =
      instance_text("kernels/excite.jit.cuh", "Excite", excite_form(cursor.program, layers));
  for (int log_blocks = 0; log_blocks <= (device.runs_hopper_kernels ? 3 : 0); ++log_blocks) {
    const ExcitePlan plan = plan_excite(cursor.program, layers, log_blocks);
    if (plan.shared_bytes > device.shared_bytes_per_block) continue;
    const std::string name =
        fmt::format("pool + {}{} x{}", layers.products.size() > 1 ? "2 products" : "product",
                    layers.gate ? " + gate" : "", 1 << log_blocks);
    tactics.push_back(make_instance_tactic<ExciteKernel>(
        name, layers.count(), text, {ExciteForm::kThreads, plan.shared_bytes}, cursor, layers, plan));
  }
}

}  // namespace

void offer_excite(const LayerCursor& cursor, Tactics& tactics) {
  // A block's threads must cover a pixel, and a sum of bytes must fit in 31 bits.
  constexpr int64_t kMostChannels = int64_t{ExciteForm::kThreads} * ExciteForm::kRun, kMostPixels = 1 << 22;
  ExciteLayers layers = find_excite(cursor);
  const auto is_too_wide = [](const ir::ConvLayer* product) {
    return std::max(product->geometry.input_channels, product->geometry.output_channels) > kMostChannels;
  };
  if (layers.products.empty() || std::ranges::any_of(layers.products, is_too_wide) ||
      cursor.program[layers.pool->input].rows() > kMostPixels * layers.pool->batch)
    return;
  const size_t first = tactics.size();
  offer_excite_clusters(cursor, layers, tactics);
  // A few large images are gated sooner by a kernel that has the whole GPU.
  if (std::exchange(layers.gate, nullptr)) offer_excite_clusters(cursor, layers, tactics);
  // Each stage waits for the last about as long as a kernel would, and a gate reads the image again.
  for (runtime::Tactic& tactic : std::span(tactics).subspan(first)) {
    // Each stage waits for the one before it, nearly as long as for a launch.
    constexpr double kLaunchesOfStage = 0.8;
    tactic.effort = {.launches = kLaunchesOfStage * static_cast<double>(tactic.layer_count),
                     .result_passes = tactic.layer_count > layers.stage_count() ? 2 : 1};
  }
}

}  // namespace octavo::cuda
