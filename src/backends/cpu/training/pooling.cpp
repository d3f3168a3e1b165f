#include <algorithm>

#include "backends/cpu/training/kernels.h"
#include "base/parallel.h"

namespace octavo::cpu {
namespace {

using namespace ir;
using namespace runtime;

// A kernel that fills each pixel of its result from the pixels of its input that the taps join it to.
class WindowKernel : public Kernel {
 public:
  WindowKernel(const Setting& setting, const NodeLayer& work)
      : layer(work),
        channels(setting.program[work.inputs[0]].channels()),
        from_(setting.program[work.inputs[0]].shape),
        to_(setting.program[work.outputs[0]].shape) {
    auto [height, width] = ops::Pooling::of(work.node);
    const bool forward = work.node.op == ops::Pooling::kOp;
    rows_ = sources(height, forward);
    columns_ = sources(width, forward);
  }

 protected:
  /// Calls start(offset) for each pixel of the result, and then visit(offset, tap, source's offset).
  template <class Start, class Visit>
  void for_each_pixel(const Start& start, const Visit& visit) const {
    parallel_for(to_[0] * to_[2], [&](int64_t line) {
      for (int64_t x = 0; x < to_[3]; ++x) {
        const int64_t to = (line * to_[3] + x) * channels;
        start(to);
        int tap = 0;
        for (const int64_t row : rows_[line % to_[2]]) {
          for (const int64_t column : columns_[x]) {
            if (row >= 0 && column >= 0)
              visit(to, static_cast<float>(tap),
                    ((line / to_[2] * from_[2] + row) * from_[3] + column) * channels);
            ++tap;
          }
        }
      }
    });
  }

  const NodeLayer& layer;
  int64_t channels;

 private:
  // For each position of the result, the position that each tap reads, or -1.
  static std::vector<Shape> sources(Window window, bool forward) {
    if (!forward) std::swap(window.input, window.output);
    std::vector<Shape> table(window.output);
    for (int64_t at = 0; at < window.output; ++at) {
      for (int64_t tap = 0; tap < window.kernel; ++tap)
        table[at].push_back(forward ? window.source(at, tap) : window.transposed_source(at, tap));
    }
    return table;
  }

  Shape from_, to_;
  std::vector<Shape> rows_, columns_;
};

class PoolingKernel final : public WindowKernel {
 public:
  using WindowKernel::WindowKernel;

  void run(const Launch& launch) const override {
    const float* input = launch.address<float>(layer.inputs[0]);
    float *largest = launch.address<float>(layer.outputs[0]), *taps = launch.address<float>(layer.outputs[1]);
    const auto start = [&](int64_t to) {
      std::fill_n(largest + to, channels, -HUGE_VALF);
      std::fill_n(taps + to, channels, -1.0f);
    };
    for_each_pixel(start, [=, count = channels](int64_t to, float tap, int64_t from) {
#pragma omp simd
      for (int64_t c = 0; c < count; ++c) {
        const float value = input[from + c], best = largest[to + c], best_tap = taps[to + c];
        taps[to + c] = value > best ? tap : best_tap;
        largest[to + c] = value > best ? value : best;
      }
    });
  }
};

class UnpoolingKernel final : public WindowKernel {
 public:
  using WindowKernel::WindowKernel;

  void run(const Launch& launch) const override {
    const float *gradient = launch.address<float>(layer.inputs[0]),
                *taps = launch.address<float>(layer.inputs[1]);
    auto* result = launch.address<float>(layer.outputs[0]);
    const auto start = [&](int64_t to) { std::fill_n(result + to, channels, 0.0f); };
    for_each_pixel(start, [=, count = channels](int64_t to, float tap, int64_t from) {
#pragma omp simd
      for (int64_t c = 0; c < count; ++c) result[to + c] += gradient[from + c] * (taps[from + c] == tap);
    });
  }
};

}  // namespace

KernelPointer make_pooling(const Setting& setting, const NodeLayer& layer) {
  return std::make_unique<PoolingKernel>(setting, layer);
}

KernelPointer make_unpooling(const Setting& setting, const NodeLayer& layer) {
  return std::make_unique<UnpoolingKernel>(setting, layer);
}

}  // namespace octavo::cpu
