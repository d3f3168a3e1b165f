#include "backends/cpu/conv/runs.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "ops/weight_memo.h"

namespace octavo::cpu {
namespace {

// Fixed sizes let the compiler turn each loop over the lanes into a few vector instructions.
template <size_t kLanes>
class RunWriter {
 public:
  using Step = std::array<int8_t, 2 * kLanes>;

  RunWriter(int32_t highest_input, std::span<int32_t> initial) : highest_(highest_input), initial_(initial) {}

  Runs write(std::span<const int8_t> weights) {
    runs_.stream.reserve(2 * weights.size());
    std::vector<Step> extras;
    for (size_t at = 0; at < weights.size(); at += sizeof(Step)) {
      Step step;
      std::memcpy(step.data(), &weights[at], sizeof step);
      Load load = load_of(step);
      if (saturates(load)) {
        extras.push_back(split_off(step, load));
        runs_.extra_steps.push_back(static_cast<int32_t>(at / sizeof step));
        load = load_of(step);
      }
      append(step, load);
    }
    close_run();
    for (const Step& step : extras) append(step, load_of(step));
    close_run();
    return std::move(runs_);
  }

 private:
  using Lanes = std::array<int16_t, kLanes>;

  // For each 16-bit lane, the total of its positive weights, and the size of the total of its negative ones.
  struct Load {
    Lanes up{}, down{};
  };

  static Load load_of(const Step& step) {
    Lanes pairs;
    std::memcpy(pairs.data(), step.data(), sizeof step);
    Load load;
    for (size_t i = 0; i < kLanes; ++i) {
      const int16_t a = static_cast<int8_t>(pairs[i]), b = pairs[i] >> 8;
      load.up[i] = std::max<int16_t>(a, 0) + std::max<int16_t>(b, 0);
      load.down[i] = load.up[i] - a - b;
    }
    return load;
  }

  bool saturates(const Load& load) const {
    int16_t most = 0;
    for (size_t i = 0; i < kLanes; ++i) most = std::max(most, std::max(load.up[i], load.down[i]));
    return most * highest_ > INT16_MAX;
  }

  Step split_off(Step& step, const Load& load) const {
    Step extra{};
    for (size_t i = 0; i < kLanes; ++i) {
      if (std::max(load.up[i], load.down[i]) * highest_ > INT16_MAX)
        std::swap(extra[2 * i + 1], step[2 * i + 1]);
    }
    return extra;
  }

  void append(const Step& step, const Load& load) {
    int16_t widest = 0;
    for (size_t i = 0; i < kLanes; ++i)
      widest = std::max<int16_t>(widest, run_.up[i] + run_.down[i] + load.up[i] + load.down[i]);
    if (widest * highest_ > UINT16_MAX || length_ == UINT8_MAX) close_run();
    if (length_++ == 0) runs_.stream.resize(runs_.stream.size() + sizeof(Lanes));
    runs_.stream.insert(runs_.stream.end(), step.begin(), step.end());
    for (size_t i = 0; i < kLanes; ++i) {
      run_.up[i] += load.up[i];
      run_.down[i] += load.down[i];
    }
  }

  void close_run() {
    if (length_ == 0) return;
    Lanes start;
    for (size_t i = 0; i < kLanes; ++i) start[i] = static_cast<int16_t>(INT16_MIN + run_.down[i] * highest_);
    // Sums wrap, so only the final one need fit.
    for (size_t i = 0; i < kLanes / 2; ++i)
      initial_[i] =
          static_cast<int32_t>(static_cast<uint32_t>(initial_[i]) - start[2 * i] - start[2 * i + 1]);
    std::memcpy(&runs_.stream[runs_.stream.size() - (length_ + 1) * sizeof(Step)], start.data(),
                sizeof start);
    runs_.lengths.push_back(static_cast<uint8_t>(length_));
    length_ = 0;
    run_ = {};
  }

  int32_t highest_;
  std::span<int32_t> initial_;
  Runs runs_;
  Load run_;
  size_t length_ = 0;
};

constexpr int64_t kSampleColumns = 16;

// A panel of columns from all over the layer. It starts at the middle tap, whose weights are often the
// largest.
std::vector<int8_t> sample_panel(const ir::ConvLayer& layer) {
  constexpr int64_t kMostDepth = 512;
  const ir::ConvGeometry& g = layer.geometry;
  const int8_t* model = layer.weights.tensor.values<int8_t>().data();
  const int64_t columns = std::min(kSampleColumns, g.group_outputs()), pitch = round_up(g.group_inputs(), 4),
                depth = std::min(kMostDepth, pitch * g.taps());
  std::vector<int8_t> panel(depth * kSampleColumns);
  for (int64_t n = 0; n < columns; ++n) {
    for (int64_t k = 0; k < depth; ++k) {
      if (k % pitch >= g.group_inputs()) continue;
      const int64_t output = n * g.group_outputs() / columns, tap = (g.taps() / 2 + k / pitch) % g.taps();
      panel[(k / 4 * kSampleColumns + n) * 4 + k % 4] = model[layer.weights.index(0, output, k % pitch, tap)];
    }
  }
  return panel;
}

}  // namespace

bool runs_pay(const ir::ConvLayer& layer, int32_t highest_input) {
  // Nanoseconds for a tile on Zen 3: a step of a run, the end of a run, and a step's work in 16 bits.
  constexpr double kStep = 2.6, kRun = 4.5, kWidenedStep = 5;
  return *ops::remembered("runs pay", layer.weights.digest + highest_input, {}, [&] {
    const std::vector<int8_t> panel = sample_panel(layer);
    std::array<int32_t, kSampleColumns> initial{};
    const Runs runs = split_into_runs(panel, highest_input, initial);
    const size_t steps = panel.size() / (4 * kSampleColumns);
    return kStep * static_cast<double>(steps + runs.extra_steps.size()) +
               kRun * static_cast<double>(runs.lengths.size()) <
           kWidenedStep * static_cast<double>(steps);
  });
}

Runs split_into_runs(std::span<const int8_t> weights, int32_t highest_input, std::span<int32_t> initial) {
  return initial.size() == 8 ? RunWriter<16>(highest_input, initial).write(weights)
                             : RunWriter<32>(highest_input, initial).write(weights);
}

}  // namespace octavo::cpu
