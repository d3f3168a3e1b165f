#include "backends/cuda/mma/sliced_conv.h"

#include <algorithm>

#include "backends/cuda/epilogue/conv_epilogue.h"
#include "backends/cuda/jit/instance.h"
#include "backends/cuda/weights.h"

namespace octavo::cuda {
namespace {

dim3 blocks_for(const ConvShape& shape, const SlicedForm& form) {
  return {static_cast<unsigned>(ceil_div(shape.rows, form.rows())),
          static_cast<unsigned>(ceil_div(shape.columns, form.columns))};
}

class SlicedKernel final : public InstanceKernel {
 public:
  SlicedKernel(Code code, const LayerCursor& cursor, runtime::WeightCache& cache, const SlicedForm& form)
      : InstanceKernel(std::move(code), cursor.device),
        conv_(*cursor.layer<ir::ConvLayer>()),
        epilogue_(cursor.program, conv_.epilogue, cache) {
    const ConvProblem problem = conv_problems(geometry_in_bytes(conv_))[0];
    weights_ = pack_panels(conv_, problem, 4, cache);
    args_ = {problem.shape, byte_input(cursor.program[conv_.input]), weights_.data<uint8_t>()};
    grid_ = {blocks_for(problem.shape, form), 32 * form.warps, form.shared_bytes()};
  }

  void run(const runtime::Launch& launch) const override {
    SlicedArgs args = args_;
    args.input.data = launch.address<uint8_t>(conv_.input);
    args.epilogue = epilogue_.bind(launch);
    function_.launch(Stream::of(launch), grid_, &args);
  }

 private:
  const ir::ConvLayer& conv_;
  runtime::LoadedEpilogue epilogue_;
  runtime::Buffer weights_;
  SlicedArgs args_;
  Grid grid_;
};

// A multiprocessor's time goes on fetching its blocks' operands from the L2 cache.
double sliced_cycles(const DeviceSpec& device, const ConvShape& shape, const SlicedForm& form) {
  constexpr double kCacheBytesPerCycle = 40, kCyclesPerBlock = 100, kLatency = 1000;
  const dim3 blocks = blocks_for(shape, form);
  const auto rounds = static_cast<double>(ceil_div(int64_t{blocks.x} * blocks.y, device.multiprocessors));
  return kLatency +
         rounds * (kCyclesPerBlock + (form.rows() + form.columns) / kCacheBytesPerCycle * shape.depth());
}

}  // namespace

void offer_sliced_conv(const LayerCursor& cursor, Tactics& tactics) {
  // A layer that takes longer than this does better to share its operands in shared memory.
  constexpr double kMostCycles = 9000;
  constexpr int kMostWarps = 8, kOperandRegisters = 128, kMostTilesAcross = 65535;
  constexpr int kMostTimed = 3;
  // It loads straight into registers, and so has no pipeline to fill. Fitted to the field at batch 1 on an
  // H100.
  constexpr double kLaunches = 0.55;
  const ir::ConvLayer* conv = cursor.tensor_core_conv();
  if (!conv) return;
  const ir::ConvGeometry g = geometry_in_bytes(*conv);
  const ir::Value& input = cursor.program[conv->input];
  const bool is_half = input.type == DType::Float16;
  if (g.transposed || g.groups > 1 || (!is_half && (g.input_channels <= 4 || input.pitch % 16 != 0)) ||
      input.byte_size() > INT32_MAX || g.output_channels > 16 * kMostTilesAcross)
    return;
  const int piece = is_half ? piece_of_halves(input) : 16;
  const ConvShape shape = conv_problems(g)[0].shape;
  const int slices = ceil_div(shape.depth(), kSliceDepth);
  std::vector<SlicedForm> forms;
  for (const auto& [fragments, columns] :
       {std::pair{1, 16}, {2, 16}, {1, 32}, {2, 32}, {1, 64}, {2, 64}, {4, 32}}) {
    SlicedForm form{.fragments = fragments,
                    .columns = columns,
                    .warps = ceil_div(slices, ceil_div(slices, kMostWarps)),
                    .span = shape.span.value(),
                    .taps = shape.taps(),
                    .kernel_width = shape.width.kernel,
                    .is_matrix = g.is_matrix_product(),
                    .is_signed = byte_input(input).is_signed,
                    .is_half = is_half,
                    .piece = piece,
                    .pixel_bytes = piece < 16 ? static_cast<int>(g.input_channels) : 0,
                    .epilogue = form_of(cursor.program, conv->epilogue, columns)};
    const int each = ceil_div(slices, form.warps),
              laps = ceil_div(each, kOperandRegisters / form.slice_registers());
    form.in_flight = ceil_div(each, laps);
    if (form.warps >= fragments && columns < 2 * std::max(shape.columns, 16) &&
        sliced_cycles(cursor.device, shape, form) <= kMostCycles)
      forms.push_back(form);
  }
  std::ranges::stable_sort(forms, {},
                           [&](const SlicedForm& form) { return sliced_cycles(cursor.device, shape, form); });
  for (const SlicedForm& form : forms) {
    tactics.push_back(
        priced(make_instance_tactic<SlicedKernel>(
                   fmt::format("mma sliced {}x{}{}", form.rows(), form.columns, is_half ? " fp16" : ""), 1,
                   instance_text("mma/sliced_conv.jit.cuh", "SlicedConv", form),
                   {32 * form.warps, form.shared_bytes()}, cursor, form),
               {cursor.device.milliseconds(sliced_cycles(cursor.device, shape, form)), kLaunches}));
    tactics.back().is_worth_timing = &form - forms.data() < kMostTimed;
  }
}

}  // namespace octavo::cuda
