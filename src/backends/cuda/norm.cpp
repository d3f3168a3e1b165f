#include "backends/cuda/kernels/norm.h"

#include "backends/cuda/tactics.h"
#include "runtime/loaded_epilogue.h"

namespace octavo::cuda {
namespace {

class Norm final : public runtime::Kernel {
 public:
  Norm(const Site& site, runtime::WeightCache& cache)
      : layer_(*site.layer<runtime::NormLayer>()), epilogue_(site.program, layer_.epilogue, cache) {
    const runtime::Value& input = site.program[layer_.input];
    args_ = {.input = runtime::operand_args(input),
             .rows = static_cast<int>(input.rows()),
             .channels = static_cast<int>(input.channels()),
             .centred = layer_.centred,
             .epsilon = layer_.epsilon};
    // Eight lanes still read whole cache lines.
    while (args_.log_lanes > 3 && runs() * 2 <= kFewNormRuns) --args_.log_lanes;
  }

  void run(const runtime::Launch& launch) const override {
    Stream& stream = Stream::of(launch);
    NormArgs args = args_;
    args.input.data = launch.address(layer_.input);
    args.backwards = stream.next_sweep_is_backwards();
    args.epilogue = epilogue_.bind(launch);
    stream.launch(norm_kernel(runs()), grid_for_items(int64_t{args.rows} << args.log_lanes), args);
  }

 private:
  int runs() const { return static_cast<int>(ceil_div(args_.channels, kNormRun << args_.log_lanes)); }

  const runtime::NormLayer& layer_;
  runtime::LoadedEpilogue epilogue_;
  NormArgs args_;
};

}  // namespace

void offer_norm(const Site& site, Tactics& tactics) {
  const auto* layer = site.layer<runtime::NormLayer>();
  if (layer && site.program[layer->input].channels() <= kMostNormChannels)
    tactics.push_back(make_tactic<Norm>("norm", 1, site));
}

}  // namespace octavo::cuda
