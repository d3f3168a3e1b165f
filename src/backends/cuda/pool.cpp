#include "backends/cuda/kernels/pool.h"

#include "backends/cuda/conv_problem.h"
#include "backends/cuda/tactics.h"
#include "runtime/loaded_epilogue.h"

namespace octavo::cuda {
namespace {

class Pool final : public runtime::Kernel {
 public:
  Pool(const Site& site, runtime::WeightCache& cache)
      : pool_(*site.layer<runtime::PoolLayer>()), epilogue_(site.program, pool_.epilogue, cache) {
    const runtime::Value& input = site.program[pool_.input];
    const int64_t runs = ceil_div(input.channels(), input.type == DType::Float32 ? 4 : 16);
    const int64_t items = pool_.batch * pool_.height.output * pool_.width.output * runs;
    // Threads share a window while it is large and the GPU is not yet full.
    int log_sharers = 0;
    while (log_sharers < 5 && (pool_.height.kernel * pool_.width.kernel >> log_sharers) >= 4 &&
           items << log_sharers < 512 * site.device.multiprocessors)
      ++log_sharers;
    args_ = {.input = runtime::operand_args(input),
             .items = items << log_sharers,
             .channels = static_cast<int>(input.channels()),
             .log_sharers = log_sharers,
             .runs = Divisor(runs),
             .kernel_width = Divisor(pool_.width.kernel),
             .height = axis_of(pool_.height),
             .width = axis_of(pool_.width),
             .is_max = pool_.kind == runtime::PoolLayer::Kind::Max,
             .counted_y = counted(pool_.height),
             .counted_x = counted(pool_.width)};
  }

  void run(const runtime::Launch& launch) const override {
    PoolArgs args = args_;
    args.input.data = launch.address(pool_.input);
    args.epilogue = epilogue_.bind(launch);
    Stream::of(launch).launch(pool_kernel(args.input.element != runtime::Element::Float32),
                              grid_for_items(args.items), args);
  }

 private:
  PoolArgs::Counted counted(const runtime::Window& window) const {
    if (pool_.kind != runtime::PoolLayer::Kind::AverageWithPadding)
      return {0, static_cast<int>(window.input)};
    return {static_cast<int>(-window.pad_begin), static_cast<int>(window.input + window.pad_end)};
  }

  const runtime::PoolLayer& pool_;
  runtime::LoadedEpilogue epilogue_;
  PoolArgs args_;
};

}  // namespace

void offer_pool(const Site& site, Tactics& tactics) {
  if (site.layer<runtime::PoolLayer>()) tactics.push_back(make_tactic<Pool>("pool", 1, site));
}

}  // namespace octavo::cuda
