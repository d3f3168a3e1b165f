#include <algorithm>

#include "backends/cpu/kernels.h"
#include "base/parallel.h"
#include "runtime/loaded_epilogue.h"

namespace octavo::cpu {
namespace {

using namespace ir;
using namespace runtime;

// A few rows at a time are normalised into a worker's scratch, and finished from there while they are in L1.
class NormKernel final : public Kernel {
 public:
  NormKernel(const Setting& setting, const NormLayer& layer)
      : routines_(setting.routines),
        layer_(layer),
        input_(setting.program[layer.input]),
        epilogue_(setting.program, layer.epilogue, setting.cache),
        pitch_(round_up(input_.channels(), kChannelGroup)),
        task_rows_(round_up(ceil_div(kTaskElements, pitch_), kNormRows)) {}

  size_t workspace_bytes() const override { return workers_ * task_rows_ * pitch_ * sizeof(float); }

  void run(const Launch& launch) const override {
    const EpilogueArgs epilogue = epilogue_.bind(launch);
    const float* input = launch.address<const float>(layer_.input);
    const int64_t rows = input_.rows(), channels = input_.channels();
    const auto task = [&](int64_t index, int worker) {
      float* scratch = reinterpret_cast<float*>(launch.workspace) + worker * task_rows_ * pitch_;
      const int64_t first = index * task_rows_, count = std::min(task_rows_, rows - first);
      routines_.normalise({input + first * input_.pitch, input_.pitch, count, channels, layer_.centred,
                           layer_.epsilon, scratch, pitch_});
      routines_.finish(epilogue, {.sums = scratch,
                                  .pitch = pitch_,
                                  .element = Element::Float32,
                                  .first_row = first,
                                  .row_count = count,
                                  .channel_count = channels});
    };
    parallel_for(ceil_div(rows, task_rows_), task, workers_);
  }

 private:
  static constexpr int64_t kTaskElements = 4096;

  const Routines& routines_;
  const NormLayer& layer_;
  const Value& input_;
  LoadedEpilogue epilogue_;
  int64_t pitch_, task_rows_;
  int workers_ = thread_count();
};

}  // namespace

KernelPointer make_norm(const Setting& setting, const NormLayer& layer) {
  return std::make_unique<NormKernel>(setting, layer);
}

}  // namespace octavo::cpu
