#include "backends/cuda/hopper/wgmma_conv.h"

#include <algorithm>

#include "backends/cuda/epilogue/conv_epilogue.h"
#include "backends/cuda/hopper/tensor_map.h"
#include "backends/cuda/jit/instance.h"
#include "backends/cuda/weights.h"
#include "base/error.h"
#include "tensor/dtype.h"

namespace octavo::cuda {
namespace {

// With fewer, a block keeps its weights.
constexpr int kLeastPairedPanels = 5;

struct WgmmaChoice {
  int tile = 0;
  int log_splits = 0;
  bool paired = false;
  /// Whether the layer is the first of a gated pair of products, and the kernel runs both.
  bool is_gated = false;

  std::string name() const {
    const WgmmaTile& t = kWgmmaTiles[tile];
    return fmt::format("wgmma {}x{}{}{}{}{}", t.rows(), t.columns,
                       t.teams > 1 ? fmt::format(" teams {}", t.teams) : "",
                       log_splits ? fmt::format(" split {}", 1 << log_splits) : "", paired ? " paired" : "",
                       is_gated ? " gated" : "");
  }
};

// The bytes of one tap that one copy brings: as many as waste little on padding.
int slab_for(const ir::ConvGeometry& geometry) {
  const int span = conv_problems(geometry)[0].shape.span.value();
  if (geometry.taps() == 1) return span > 64 ? 128 : span > 32 ? 64 : 32;
  for (const int slab : {128, 64}) {
    if (3 * round_up(span, slab) <= 4 * round_up(span, 32)) return slab;
  }
  return 32;
}

KernelEntry<WgmmaConvArgs> kernel_for(EpilogueKind kind, int tile) {
  constexpr std::array kFinders{wgmma_conv_kernel<EpilogueKind::Requantize>,
                                wgmma_conv_kernel<EpilogueKind::Activate>,
                                wgmma_conv_kernel<EpilogueKind::Float>, wgmma_conv_kernel<EpilogueKind::Half>,
                                wgmma_conv_kernel<EpilogueKind::General>};
  return kFinders[static_cast<int>(kind)](tile);
}

struct WgmmaLaunch {
  WgmmaConvArgs args;
  Grid grid;
  runtime::Buffer weights;
};

WgmmaLaunch plan_launch(const Device& device, const ConvShape& shape, WgmmaChoice choice, int scale_tables) {
  const WgmmaTile& tile = kWgmmaTiles[choice.tile];
  const int across = ceil_div(shape.columns, tile.columns),
            panels = ceil_div(shape.panels(), 1 << choice.log_splits);
  WgmmaConvArgs args{.shape = shape,
                     .paired = choice.paired,
                     .tiles_down = ceil_div(shape.rows, tile.rows() << choice.paired),
                     .tiles_across = Divisor(across),
                     .log_splits = choice.log_splits,
                     .scale_tables = scale_tables};
  const int tiles = args.tiles_down * across;
  const int cluster = 1 << (choice.log_splits + choice.paired);
  const int resident = std::max(device.multiprocessors * tile.blocks_per_multiprocessor / cluster, 1);
  int clusters = choice.log_splits ? tiles : std::min(tiles, resident);
  const int rounds = ceil_div(tiles, clusters);

  const int room = device.shared_bytes_per_block_when(tile.blocks_per_multiprocessor);
  const auto use_stages = [&](int stages) {
    args.stages = stages;
    args.scale_slots = std::min(ceil_div(stages, panels) + tile.teams, std::max(rounds, tile.teams));
  };
  use_stages(static_cast<int>(std::min<int64_t>(int64_t{rounds} * panels, 16)));
  while (args.shared_bytes(tile) > room) use_stages(args.stages - 1);

  // A block whose tiles all have the same columns, and take whole laps of the ring, loads its weights once.
  const int even_blocks = clusters / across * across, even_stages = args.stages / panels * panels;
  if (!choice.paired && rounds > 1 && even_blocks > 0 && 32 * ceil_div(tiles, even_blocks) <= 33 * rounds &&
      3 * even_stages >= 2 * args.stages) {
    args.keeps_weights = true;
    clusters = even_blocks;
    args.stages = even_stages;
  }
  return {args, {dim3(clusters * cluster), tile.threads(), args.shared_bytes(tile), cluster}};
}

// A rough count of cycles, which orders the choices when nothing is measured.
double estimate_cycles(const DeviceSpec& device, const ConvShape& shape, WgmmaChoice choice,
                       EpilogueKind kind) {
  const WgmmaTile& tile = kWgmmaTiles[choice.tile];
  const int64_t tiles = int64_t{ceil_div(shape.rows, tile.rows())} * ceil_div(shape.columns, tile.columns);
  const int64_t rounds = ceil_div(tiles << choice.log_splits, device.multiprocessors);
  const double area = tile.rows() * tile.columns;
  // A panel waits for the tensor cores or for its bytes.
  const double products =
      ceil_div(shape.panels(), 1 << choice.log_splits) * std::max(area / 32, tile.stage_bytes() / 44.0);
  // One warpgroup's latency, by EpilogueKind. The others hide it from the second tile on, as far as they can.
  constexpr std::array kCyclesPerFragment{300, 1200, 4000, 600, 4000, 1000};
  const int fragments = tile.slices * tile.columns / kFragmentColumns;
  const double epilogue =
      400 + 1000 * (choice.log_splits > 0) + fragments * kCyclesPerFragment[static_cast<int>(kind)];
  const int overlapped = tile.teams * tile.blocks_per_multiprocessor;
  return products + epilogue +
         static_cast<double>(rounds - 1) *
             std::max(products + epilogue / 4 / overlapped, (products + epilogue) / overlapped);
}

ConvShape shape_for(ConvShape shape, WgmmaChoice choice) {
  if (choice.is_gated) shape.columns = 2 * shape.padded_columns();
  return shape;
}

// A layer's launches, with all but the kernel that runs them.
class WgmmaPhases {
 public:
  WgmmaPhases(const LayerCursor& cursor, runtime::WeightCache& cache, WgmmaChoice choice, EpilogueKind kind)
      : program_(cursor.program),
        conv_(*cursor.conv(DType::Int8, choice.is_gated)),
        tile_(kWgmmaTiles[choice.tile]),
        epilogue_(program_, conv_.epilogue, cache, kind) {
    const int slab = slab_for(conv_.geometry), quad_step = epilogue_.quad_step();
    const ir::ConvLayer& first = *cursor.conv(DType::Int8);
    if (choice.is_gated) epilogue_.alternate_scales(first.epilogue, cache);
    for (const ConvProblem& problem : conv_problems(conv_.geometry, slab)) {
      WgmmaLaunch& phase = phases_.emplace_back(plan_launch(cursor.device, shape_for(problem.shape, choice),
                                                            choice, 1 + epilogue_.mapped_outputs()));
      phase.weights = choice.is_gated ? pack_alternating_panels(first, conv_, problem, quad_step, cache)
                                      : pack_panels(conv_, problem, quad_step, cache);
      phase.args.weights = phase.weights.data<uint8_t>();
      phase.args.slab = slab;
      phase.args.is_matrix = conv_.geometry.is_matrix_product();
      phase.args.is_signed = byte_input(program_[conv_.input]).is_signed;
    }
  }

  /// Calls start(grid, arguments) for each.
  template <class Start>
  void run(const runtime::Launch& launch, Start start) const {
    Stream& stream = Stream::of(launch);
    const ir::Value& input = program_[conv_.input];

    for (const WgmmaLaunch& phase : phases_) {
      WgmmaConvArgs args = phase.args;
      args.input = args.is_matrix
                       ? map_matrix(input, launch.address(conv_.input), tile_.rows(), args.slab)
                       : map_windows(input, launch.address(conv_.input), args.shape, tile_.rows(), args.slab);
      args.backwards = stream.next_pass_is_backwards();
      args.epilogue = epilogue_.bind(launch);
      start(phase.grid, args);
    }
  }

 private:
  const ir::Program& program_;
  const ir::ConvLayer& conv_;
  WgmmaTile tile_;
  LoadedConvEpilogue epilogue_;
  std::vector<WgmmaLaunch> phases_;
};

class WgmmaConv final : public runtime::Kernel {
 public:
  WgmmaConv(const LayerCursor& cursor, runtime::WeightCache& cache, WgmmaChoice choice, EpilogueKind kind)
      : phases_(cursor, cache, choice, kind), kernel_(kernel_for(kind, choice.tile)) {
    cursor.device.allow_all_shared_memory(kernel_.address);
  }

  void run(const runtime::Launch& launch) const override {
    phases_.run(launch, [&](const Grid& grid, const WgmmaConvArgs& args) {
      Stream::of(launch).launch(kernel_, grid, args);
    });
  }

 private:
  WgmmaPhases phases_;
  KernelEntry<WgmmaConvArgs> kernel_;
};

class FormedWgmmaConv final : public InstanceKernel {
 public:
  FormedWgmmaConv(Code code, const LayerCursor& cursor, runtime::WeightCache& cache, WgmmaChoice choice)
      : InstanceKernel(std::move(code), cursor.device),
        phases_(cursor, cache, choice, EpilogueKind::Formed) {}

  void run(const runtime::Launch& launch) const override {
    phases_.run(launch, [&](const Grid& grid, const WgmmaConvArgs& args) {
      function_.launch(Stream::of(launch), grid, &args);
    });
  }

 private:
  WgmmaPhases phases_;
};

// The next layer, if it is a product of the same input, and alone takes this one's result as its operand.
const ir::ConvLayer* gated_product(const LayerCursor& cursor) {
  const ir::Program& program = cursor.program;
  const ir::ConvLayer *first = cursor.conv(DType::Int8), *second = cursor.conv(DType::Int8, 1);
  const ir::Epilogue& epilogue = first->epilogue;
  const ir::Epilogue::Output& result = epilogue.outputs[0];
  const bool has_parameters =
      epilogue.activation.is_exact() && epilogue.activation.kind != ir::ActivationKind::Identity;
  const bool is_plain = !has_parameters && epilogue.combine == ir::Combine::None &&
                        epilogue.outputs.size() == 1 && result.scale == 1 && result.channel_scale.empty() &&
                        is_float(program[result.value].type);
  return is_plain && second && second->input == first->input && second->epilogue.operand == result.value &&
                 first->geometry.is_matrix_product() && second->geometry.is_matrix_product() &&
                 epilogue.row_class.empty() && second->epilogue.row_class.empty() &&
                 !program.is_needed_from(cursor.position + 2, result.value)
             ? second
             : nullptr;
}

}  // namespace

void offer_wgmma_conv(const LayerCursor& cursor, Tactics& tactics) {
  const ir::ConvLayer* conv = cursor.conv(DType::Int8);
  if (!conv || !has_mappable_rows(cursor.program[conv->input]) || !cursor.device.runs_hopper_kernels) return;
  const ir::ConvGeometry& g = conv->geometry;
  const std::vector<ConvProblem> problems = conv_problems(g, slab_for(g));
  if (!std::ranges::all_of(problems, has_mappable_windows, &ConvProblem::shape)) return;
  const EpilogueKind kind = kind_of(cursor.program, conv->epilogue);
  const int least_panels =
      std::ranges::min(problems, {}, [](const ConvProblem& p) { return p.shape.panels(); }).shape.panels();

  std::vector<WgmmaChoice> choices;
  for (int index = 0; index < std::ssize(kWgmmaTiles); ++index) {
    const WgmmaTile& tile = kWgmmaTiles[index];
    const bool too_wide = tile.columns > kFragmentColumns && 2 * g.output_channels <= tile.columns;
    if (too_wide || (kind != EpilogueKind::Requantize && !tile.has_general) ||
        !tile_suits_groups(g, tile.columns))
      continue;
    choices.push_back({index});
    const int64_t tiles =
        ceil_div(problems[0].shape.rows, tile.rows()) * ceil_div(g.output_channels, tile.columns);
    if (tile.can_pair() && least_panels >= kLeastPairedPanels && 2 * tiles > cursor.device.multiprocessors)
      choices.push_back({.tile = index, .paired = true});
    if (!tile.can_split() || tiles > 2 * cursor.device.multiprocessors) continue;
    for (int log_splits = 1; log_splits <= 2 && least_panels >= 2 << log_splits; ++log_splits)
      choices.push_back({index, log_splits});
  }
  // Pairs gain only on the largest products and lose up to half on others, so they must win by measurement.
  std::ranges::stable_sort(choices, {}, [&](WgmmaChoice choice) {
    return std::pair(choice.paired, estimate_cycles(cursor.device, problems[0].shape, choice, kind));
  });
  const auto effort_of = [&](WgmmaChoice choice, EpilogueKind own) {
    double cycles = 0;
    for (const ConvProblem& problem : problems)
      cycles += estimate_cycles(cursor.device, shape_for(problem.shape, choice), choice, own);
    return runtime::Effort{cursor.device.milliseconds(cycles), static_cast<double>(problems.size())};
  };
  for (const WgmmaChoice choice : choices)
    tactics.push_back(
        priced(make_tactic<WgmmaConv>(choice.name(), 1, cursor, choice, kind), effort_of(choice, kind)));

  // The phases of a transposed convolution do not know their pixels' border classes.
  if (kind == EpilogueKind::Requantize || (g.transposed && !conv->epilogue.row_class.empty())) return;
  // A block's ring takes whatever room it has.
  const auto footprint_of = [&](WgmmaChoice choice) {
    const WgmmaTile& tile = kWgmmaTiles[choice.tile];
    return runtime::Footprint{tile.threads(),
                              cursor.device.shared_bytes_per_block_when(tile.blocks_per_multiprocessor),
                              tile.blocks_per_multiprocessor};
  };
  const EpilogueForm epilogue = form_of(cursor.program, conv->epilogue, kFragmentColumns);
  for (const WgmmaChoice choice : choices) {
    if (!kWgmmaTiles[choice.tile].is_worth_forming()) continue;
    const std::string text =
        instance_text("hopper/wgmma_conv.jit.cuh", "WgmmaConv", WgmmaForm{choice.tile, epilogue});
    tactics.push_back(priced(make_instance_tactic<FormedWgmmaConv>(choice.name() + " formed", 1, text,
                                                                   footprint_of(choice), cursor, choice),
                             effort_of(choice, EpilogueKind::Formed)));
  }

  const ir::ConvLayer* second = gated_product(cursor);
  for (WgmmaChoice choice : choices) {
    const WgmmaTile& tile = kWgmmaTiles[choice.tile];
    if (!second || !tile.is_worth_forming() || tile.columns == kFragmentColumns) continue;
    choice.is_gated = true;
    const GatedWgmmaForm form{{choice.tile, form_of(cursor.program, second->epilogue, kFragmentColumns)},
                              conv->epilogue.activation.kind};
    const std::string text = instance_text("hopper/gated_product.jit.cuh", "GatedProduct", form);
    tactics.push_back(priced(
        make_instance_tactic<FormedWgmmaConv>(choice.name(), 2, text, footprint_of(choice), cursor, choice),
        effort_of(choice, EpilogueKind::Formed)));
  }
}

}  // namespace octavo::cuda
