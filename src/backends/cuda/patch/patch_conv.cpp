#include "backends/cuda/patch/patch_conv.h"

#include <algorithm>

#include "backends/cuda/conv_problem.h"
#include "backends/cuda/epilogue/conv_epilogue.h"
#include "backends/cuda/jit/instance.h"
#include "backends/cuda/patch/steps.h"
#include "backends/cuda/plan/effort.h"

namespace octavo::cuda {
namespace {

// A thread has room for this many sums beside a column of fragments, if four teams are to share the
// registers.
constexpr int kMostSums = 64;

int border_classes_of(const ir::ConvLayer& conv) {
  return static_cast<int>(conv.epilogue.bias.size() / conv.epilogue.multiplier.size());
}

// The input channels that a group of columns reads, in chunks.
int depth_chunks(const ir::ConvGeometry& g, int columns) {
  return static_cast<int>(ceil_div(g.groups > 1 ? columns : g.input_channels, 16));
}

// The slab that takes the fewest steps, and then the fewest stages.
int chunks_for(const ir::ConvGeometry& g, int chunks) {
  const auto cost = [&](int slab) {
    const bool is_too_large = slab > (g.taps() == 1 ? 8 : g.width.stride > 1 ? 2 : 4);
    // A lone chunk is half of a sector.
    const bool splits_sectors = slab == 1 && chunks > 1;
    const int slabs = ceil_div(chunks, slab);
    return std::tuple(is_too_large, splits_sectors, slabs * ceil_div(g.width.kernel * slab, 2), slabs);
  };
  return std::ranges::min({1, 2, 3, 4, 5, 7, 8}, {}, cost);
}

// The shape of tile that overhangs the output least, and then has the smallest patch.
int across_for(const ir::ConvGeometry& g, PatchForm form) {
  if (g.is_matrix_product()) return 4;
  return std::ranges::min({4, 2, 1}, {}, [&](int across) {
    form.across = across;
    return std::pair(
        ceil_div(g.height.output, form.tile_height()) * ceil_div(g.width.output, form.tile_width()),
        form.stage_bytes());
  });
}

// As many teams on a multiprocessor as fit, in blocks as small as that allows. False if none fits.
bool share_multiprocessor(const DeviceSpec& device, int slabs, int border_classes, PatchForm& form) {
  const auto fits = [&] {
    return form.shared_bytes(slabs, border_classes) <=
           device.shared_bytes_per_block_when(form.blocks_per_multiprocessor);
  };
  const bool is_light = form.lines * form.columns <= kMostSums && form.height.reach(form.lines) <= 6;
  for (const int resident : {is_light ? 6 : 4, 4, 3, 2, 1}) {
    for (form.teams = 1; form.teams <= resident; ++form.teams) {
      form.blocks_per_multiprocessor = resident / form.teams;
      form.stages = 2;
      if (resident % form.teams != 0 || !fits()) continue;
      // About 64 KiB on their way hide the latency of a multiprocessor's loads.
      while (fits() && form.stages < 5 && resident * (form.stages - 2) * form.stage_bytes() < 64 << 10)
        ++form.stages;
      form.stages = std::max(form.stages - 1, 2);
      return true;
    }
  }
  return false;
}

std::vector<DepthEntry> depth_of(const PatchForm& form, int slabs) {
  std::vector<DepthEntry> depth;
  for (int slab = 0; slab < slabs; ++slab) {
    for (int i = 0; i < form.row_steps() * form.height.kernel * kStepDepth; ++i) {
      const int step = i / kStepDepth / form.height.kernel, y = i / kStepDepth % form.height.kernel;
      const int chunk = 2 * step + i / 16 % 2, x = chunk / form.chunks;
      depth.push_back({x < form.width.kernel ? y * form.width.kernel + x : -1,
                       16 * (slab * form.chunks + chunk % form.chunks) + i % 16});
    }
  }
  return depth;
}

PatchArgs arguments_for(const ir::ConvGeometry& g, const PatchForm& form) {
  PatchArgs args{.height = axis_of(g.height),
                 .width = axis_of(g.width),
                 .last_width = static_cast<int>(g.width.input),
                 .rows = static_cast<int>(g.output_rows()),
                 .columns = static_cast<int>(g.output_channels),
                 .input_chunks = static_cast<int>(ceil_div(g.input_channels, 16)),
                 .slabs = ceil_div(depth_chunks(g, form.columns), form.chunks),
                 .is_grouped = g.groups > 1};
  if (g.is_matrix_product()) {
    const int width = form.tile_width(), lines = ceil_div(args.rows, width);
    args.height = {lines, Divisor(lines)};
    args.width = {width, Divisor(width)};
    args.last_width = args.rows - (lines - 1) * width;
  }
  args.tiles_down = Divisor(ceil_div(args.height.output.value(), form.tile_height()));
  args.tiles_across = Divisor(ceil_div(args.width.output.value(), form.tile_width()));
  args.tiles = static_cast<int>(g.is_matrix_product() ? 1 : g.batch) * args.tiles_down.value() *
               args.tiles_across.value();
  return args;
}

class PatchKernel final : public InstanceKernel {
 public:
  PatchKernel(Code code, const LayerCursor& cursor, runtime::WeightCache& cache, const PatchForm& form)
      : InstanceKernel(std::move(code), cursor.device),
        conv_(*cursor.conv(DType::Int8)),
        epilogue_(cursor.program, conv_.epilogue, cache),
        args_(arguments_for(conv_.geometry, form)),
        weights_(pack_steps(conv_, depth_of(form, args_.slabs), form.columns, form.epilogue, cache)) {
    args_.input = byte_input(cursor.program[conv_.input]);
    args_.weights = weights_.data<uint8_t>();
    args_.border_classes = border_classes_of(conv_);
    const int groups = ceil_div(args_.columns, form.columns);
    const int resident = std::max(cursor.device.multiprocessors * form.blocks_per_multiprocessor / groups, 1);
    grid_ = {dim3(std::min(args_.tiles, resident), groups), form.teams * PatchForm::kTeamThreads,
             form.shared_bytes(args_.slabs, args_.border_classes)};
  }

  void run(const runtime::Launch& launch) const override {
    Stream& stream = Stream::of(launch);
    PatchArgs args = args_;
    args.input.data = launch.address<uint8_t>(conv_.input);
    args.backwards = stream.next_pass_is_backwards();
    args.epilogue = epilogue_.bind(launch);
    function_.launch(stream, grid_, &args);
  }

 private:
  const ir::ConvLayer& conv_;
  runtime::LoadedEpilogue epilogue_;
  PatchArgs args_;
  runtime::Buffer weights_;
  Grid grid_;
};

// The widths of a group of columns that are worth timing. A layer that is wide on both sides has none.
std::vector<int> widths_for(const ir::ConvGeometry& g) {
  const int64_t inputs = g.group_inputs(), outputs = g.group_outputs();
  if (g.groups > 1) {
    std::vector<int> widths;
    for (const int columns : {16, 32, 64}) {
      if (inputs == outputs && columns % outputs == 0 && (columns < 64 || outputs == 64))
        widths.push_back(columns);
    }
    return widths;
  }
  const bool is_narrow = g.taps() > 1 ? std::min(inputs, outputs) <= 64 && outputs <= 128
                                      : g.is_matrix_product() && (inputs <= 96 || outputs <= 32);
  return is_narrow ? std::vector{columns_for(outputs)} : std::vector<int>{};
}

runtime::Effort patch_effort(const DeviceSpec& device, const ir::ConvGeometry& g, const PatchForm& form) {
  constexpr double kShareOfPeak = 0.7, kCyclesPerResult = 0.08;
  const PatchArgs args = arguments_for(g, form);
  const double pixels = form.tile_height() * form.tile_width(),
               rate = kShareOfPeak * device.int8_macs * (form.uses_wgmma ? 1 : mma_sync_share(device));
  return effort_of_tiles(
      device, int64_t{args.tiles} * ceil_div(args.columns, form.columns),
      pixels * (args.slabs * form.slab_weight_bytes() / rate + form.columns * kCyclesPerResult));
}

}  // namespace

void offer_patch_conv(const LayerCursor& cursor, Tactics& tactics) {
  // Larger windows would take long to compile, and their fragments would not fit the registers.
  constexpr int kMostTaps = 81, kMostInputLines = 11, kMostGroups = 65535;
  const ir::ConvLayer* conv = cursor.conv(DType::Int8);
  if (!conv) return;
  const ir::ConvGeometry& g = conv->geometry;
  const ir::Value& input = cursor.program[conv->input];
  if (g.transposed || input.pitch % 16 != 0 || g.input_channels <= 4 || g.taps() > kMostTaps ||
      g.output_channels > 8 * kMostGroups || border_classes_of(*conv) > 256 ||
      (g.is_matrix_product() && !conv->epilogue.row_class.empty()))
    return;
  for (const int columns : widths_for(g)) {
    const int chunks = depth_chunks(g, columns);
    PatchForm form{.height = form_of(g.height),
                   .width = form_of(g.width),
                   .chunks = chunks_for(g, chunks),
                   .columns = columns,
                   .is_signed = byte_input(input).is_signed,
                   .uses_wgmma = cursor.device.runs_hopper_kernels && g.taps() > 1 && columns > 8,
                   .epilogue = form_of(cursor.program, conv->epilogue, columns)};
    // Tall tiles load each fragment for more products, and short ones fill a GPU sooner.
    int offered = 0;
    for (form.lines = std::min(2 * kMostSums / columns, 4); form.lines > 0 && offered < 2; form.lines /= 2) {
      form.across = across_for(g, form);
      const bool is_too_tall = form.lines > 1 && !g.is_matrix_product() &&
                               8 * form.lines * 8 > 2 * g.height.output * g.width.output;
      if (is_too_tall || form.height.reach(form.lines) > kMostInputLines ||
          !share_multiprocessor(cursor.device, ceil_div(chunks, form.chunks), border_classes_of(*conv), form))
        continue;
      ++offered;
      const std::string name =
          fmt::format("{}patch {}x{}", form.uses_wgmma ? "wgmma " : "", 64 * form.lines, columns);
      const runtime::Footprint footprint{
          form.teams * PatchForm::kTeamThreads,
          form.shared_bytes(ceil_div(chunks, form.chunks), border_classes_of(*conv)),
          form.blocks_per_multiprocessor};
      tactics.push_back(priced(
          make_instance_tactic<PatchKernel>(
              name, 1, instance_text("patch/patch_conv.jit.cuh", "PatchConv", form), footprint, cursor, form),
          patch_effort(cursor.device, g, form)));
    }
  }
}

}  // namespace octavo::cuda
