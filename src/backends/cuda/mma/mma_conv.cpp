#include "backends/cuda/mma/mma_conv.h"

#include <algorithm>

#include "backends/cuda/epilogue/conv_epilogue.h"
#include "backends/cuda/jit/instance.h"
#include "backends/cuda/mma/mma_tiles.h"
#include "backends/cuda/weights.h"
#include "base/error.h"

namespace octavo::cuda {
namespace {

bool reads_image(const ir::ConvGeometry& g) { return g.input_channels <= 4; }

std::vector<ConvProblem> mma_problems(const ir::ConvGeometry& g) {
  return conv_problems(g, reads_image(g) ? 4 : 16);
}

runtime::Footprint footprint_of(const MmaTile& tile) {
  return {tile.threads(), tile.stages * tile.stage_bytes(), tile.blocks};
}

// A layer's launches, with all but the kernel that runs them.
class MmaPhases {
 public:
  MmaPhases(const LayerCursor& cursor, runtime::WeightCache& cache, const MmaChoice& choice,
            EpilogueKind kind)
      : conv_(*cursor.layer<ir::ConvLayer>()), epilogue_(cursor.program, conv_.epilogue, cache, kind) {
    const MmaTile& tile = choice.tile;
    for (const ConvProblem& problem : mma_problems(geometry_in_bytes(conv_))) {
      const ConvShape& shape = problem.shape;
      const int across = ceil_div(shape.columns, tile.columns()),
                tiles = across * ceil_div(shape.rows, tile.rows());
      const int blocks =
          choice.is_persistent ? std::min(tiles, cursor.device.multiprocessors * tile.blocks) : tiles;
      phases_.push_back({{.shape = shape,
                          .input = byte_input(cursor.program[conv_.input]),
                          .tiles = tiles,
                          .tiles_across = Divisor(across)},
                         {dim3(blocks), tile.threads(), footprint_of(tile).shared_bytes},
                         pack_panels(conv_, problem, epilogue_.quad_step(), cache)});
    }
  }

  bool is_general() const { return epilogue_.is_general(); }

  /// Calls start(grid, arguments) for each.
  template <class Start>
  void run(const runtime::Launch& launch, Start start) const {
    for (const Phase& phase : phases_) {
      MmaConvArgs args = phase.args;
      args.input.data = launch.address<uint8_t>(conv_.input);
      args.weights = phase.weights.data<uint8_t>();
      args.backwards = Stream::of(launch).next_pass_is_backwards();
      args.epilogue = epilogue_.bind(launch);
      start(phase.grid, args);
    }
  }

 private:
  struct Phase {
    MmaConvArgs args;
    Grid grid;
    runtime::Buffer weights;
  };

  const ir::ConvLayer& conv_;
  LoadedConvEpilogue epilogue_;
  std::vector<Phase> phases_;
};

class MmaKernel final : public runtime::Kernel {
 public:
  MmaKernel(const LayerCursor& cursor, runtime::WeightCache& cache, const MmaChoice& choice, int index,
            bool is_image)
      : phases_(cursor, cache, choice, is_image ? EpilogueKind::General : EpilogueKind::Requantize),
        kernel_(is_image ? mma_image_kernel() : mma_conv_kernel(index, phases_.is_general())) {}

  void run(const runtime::Launch& launch) const override {
    phases_.run(launch, [&](const Grid& grid, const MmaConvArgs& args) {
      Stream::of(launch).launch(kernel_, grid, args);
    });
  }

 private:
  MmaPhases phases_;
  KernelEntry<MmaConvArgs> kernel_;
};

class FormedMmaKernel final : public InstanceKernel {
 public:
  FormedMmaKernel(Code code, const LayerCursor& cursor, runtime::WeightCache& cache, const MmaChoice& choice)
      : InstanceKernel(std::move(code), cursor.device),
        phases_(cursor, cache, choice, EpilogueKind::Formed) {}

  void run(const runtime::Launch& launch) const override {
    phases_.run(launch, [&](const Grid& grid, const MmaConvArgs& args) {
      function_.launch(Stream::of(launch), grid, &args);
    });
  }

 private:
  MmaPhases phases_;
};

bool suits(const ir::ConvGeometry& g, const MmaTile& tile) {
  return tile_suits_groups(g, tile.columns()) && tile.columns() < g.output_channels + kFragmentColumns;
}

runtime::Effort effort_of(const DeviceSpec& device, std::span<const ConvProblem> problems,
                          const MmaTile& tile, EpilogueKind kind) {
  double cycles = 0;
  for (const ConvProblem& problem : problems) cycles += mma_cycles(device, problem.shape, tile, kind);
  return {device.milliseconds(cycles), static_cast<double>(problems.size())};
}

}  // namespace

void offer_mma_conv(const LayerCursor& cursor, Tactics& tactics) {
  const ir::ConvLayer* conv = cursor.conv(DType::Int8);
  if (!conv) return;
  const ir::ConvGeometry& g = conv->geometry;
  const std::vector<ConvProblem> problems = mma_problems(g);
  const EpilogueKind kind =
      saturation_of(cursor.program, conv->epilogue) ? EpilogueKind::Requantize : EpilogueKind::General;
  Tactics own;
  for (int index = reads_image(g) ? kMmaTiles.size() - 1 : 0; index < std::ssize(kMmaTiles); ++index) {
    MmaChoice choice{kMmaTiles[index]};
    MmaTile& tile = choice.tile;
    if (!suits(g, tile)) continue;
    if (!cursor.device.has_async_copies()) tile.stages = 2;
    tile.blocks =
        std::min(tile.blocks, cursor.device.blocks_that_fit(tile.threads(), footprint_of(tile).shared_bytes));
    choice.is_persistent = is_shallow(problems[0].shape);
    const std::string name = fmt::format("mma {}x{}", tile.rows(), tile.columns());
    own.push_back(sized(priced(make_tactic<MmaKernel>(name, 1, cursor, choice, index, reads_image(g)),
                               effort_of(cursor.device, problems, tile, kind)),
                        footprint_of(tile)));
  }
  std::ranges::stable_sort(own, {}, [](const runtime::Tactic& tactic) { return tactic.effort.compute_ms; });
  tactics.insert(tactics.end(), own.begin(), own.end());
}

void offer_formed_mma_conv(const LayerCursor& cursor, Tactics& tactics) {
  const ir::ConvLayer* conv = cursor.tensor_core_conv();
  if (!conv) return;
  const ir::ConvGeometry g = geometry_in_bytes(*conv);
  const ir::Value& input = cursor.program[conv->input];
  // Whatever else a chunk or a span held could be infinite, and a weight of zero would not cancel that.
  const bool is_half = input.type == DType::Float16;
  if (is_half ? piece_of_halves(input) < 16 || g.groups > 1
              : reads_image(g) || cursor.device.runs_hopper_kernels)
    return;
  const std::vector<ConvProblem> problems = mma_problems(g);
  std::vector<MmaTile> tiles = formed_tiles(cursor.device, problems);
  std::erase_if(tiles, [&](const MmaTile& tile) { return !suits(g, tile); });
  const auto effort = [&](const MmaTile& tile) {
    return effort_of(cursor.device, problems, tile, EpilogueKind::Formed);
  };
  std::ranges::stable_sort(tiles, {}, [&](const MmaTile& tile) { return effort(tile).compute_ms; });
  for (size_t rank = 0; rank < tiles.size(); ++rank) {
    // Each takes half a second to compile.
    constexpr size_t kMostTimed = 5;
    constexpr double kMostLoss = 1.2;
    const MmaTile& tile = tiles[rank];
    const int64_t count =
        ceil_div(g.output_rows(), tile.rows()) * ceil_div(g.output_channels, tile.columns());
    const bool is_likely =
        rank == 0 || (rank < kMostTimed && 2 * count > cursor.device.multiprocessors &&
                      *effort(tile).compute_ms <= kMostLoss * *effort(tiles[0]).compute_ms);
    // On Turing, a matrix's last stage is not filled up with zeros.
    const bool needs_zeros =
        is_half && !cursor.device.has_async_copies() && g.input_channels % tile.depth != 0;
    const Gather gather = g.is_matrix_product() && !needs_zeros ? Gather::Matrix
                          : tile.taps > 1                       ? Gather::Line
                                                                : Gather::Window;
    const std::string text =
        instance_text("mma/mma_conv.jit.cuh", "MmaConv",
                      MmaForm{tile, gather, byte_input(input).is_signed, is_half,
                              form_of(cursor.program, conv->epilogue, kFragmentColumns)});
    for (const bool is_persistent : {true, false}) {
      const MmaChoice choice{tile, is_persistent};
      tactics.push_back(
          priced(make_instance_tactic<FormedMmaKernel>(choice.name() + (is_half ? " fp16" : ""), 1, text,
                                                       footprint_of(tile), cursor, choice),
                 effort(tile)));
      tactics.back().is_worth_timing =
          is_likely && (is_persistent || count > cursor.device.multiprocessors * tile.blocks);
    }
  }
}

}  // namespace octavo::cuda
