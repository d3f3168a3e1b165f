#include "backends/cuda/kernels/column_pass.h"

#include "backends/cuda/epilogue/conv_epilogue.h"
#include "backends/cuda/jit/instance.h"

namespace octavo::cuda {
namespace {

class ColumnPassKernel final : public InstanceKernel {
 public:
  ColumnPassKernel(Code code, const LayerCursor& cursor, runtime::WeightCache& cache,
                   const ColumnPassForm& form, int64_t thread_rows)
      : InstanceKernel(std::move(code), cursor.device),
        layer_(*cursor.layer<ir::PointwiseLayer>()),
        epilogue_(cursor.program, layer_.epilogue, cache) {
    const ir::Value& input = cursor.program[layer_.input];
    const int64_t runs = ceil_div(input.channels(), ColumnPassForm::kRun);
    const int64_t band_rows = form.epilogue.shares_operand
                                  ? input.rows() / cursor.program[layer_.epilogue.operand].rows()
                                  : thread_rows * ceil_div(kItemThreads, runs);
    const int64_t lines = ceil_div(band_rows, thread_rows);
    args_ = {.input = runtime::operand_args(input),
             .items = static_cast<int>(ceil_div(input.rows(), band_rows) * lines * runs),
             .rows = static_cast<int>(input.rows()),
             .channels = static_cast<int>(input.channels()),
             .band_rows = static_cast<int>(band_rows),
             .lines = Divisor(lines),
             .runs = Divisor(runs)};
  }

  void run(const runtime::Launch& launch) const override {
    Stream& stream = Stream::of(launch);
    ColumnPassArgs args = args_;
    args.input.data = launch.address(layer_.input);
    args.backwards = stream.next_pass_is_backwards();
    args.epilogue = epilogue_.bind(launch);
    function_.launch(stream, grid_for_items(args.items), &args);
  }

 private:
  const ir::PointwiseLayer& layer_;
  runtime::LoadedEpilogue epilogue_;
  ColumnPassArgs args_;
};

}  // namespace

void offer_column_pass(const LayerCursor& cursor, Tactics& tactics) {
  const auto* layer = cursor.layer<ir::PointwiseLayer>();
  if (!layer) return;
  const ir::Value& input = cursor.program[layer->input];
  if (input.channel_axis != cursor.program[layer->epilogue.outputs[0].value].channel_axis) return;
  ColumnPassForm form{form_of(input, ColumnPassForm::kRun),
                      form_in_runs(cursor.program, layer->epilogue, ColumnPassForm::kRun)};
  // More rows for each thread spare loads of the tables, while enough threads are left to fill the GPU.
  const int64_t filling = int64_t{cursor.device.multiprocessors} * kItemThreads * ColumnPassForm::kRun;
  for (const int64_t turns : {1, 2, 4}) {
    const int64_t thread_rows = turns * ColumnPassForm::kRows;
    form.loops = turns > 1;
    if (form.loops && input.rows() * input.channels() < thread_rows * filling) break;
    tactics.push_back(make_instance_tactic<ColumnPassKernel>(
        form.loops ? fmt::format("pointwise by columns x{}", turns) : "pointwise by columns", 1,
        instance_text("kernels/column_pass.jit.cuh", "ColumnPass", form),
        {kItemThreads, 0, ColumnPassForm::kBlocks}, cursor, form, thread_rows));
  }
}

}  // namespace octavo::cuda
