#pragma once

// Exact sums on AVX2. Its one fast instruction, vpmaddubsw, adds two products of bytes into 16 bits and
// saturates, and widening its result costs as much again. But the weights are known in advance, and so are
// the worst cases:
//
// - A pair of weights that could saturate gives up its second weight to an extra step.
// - Steps are added in 16 bits for as long as the span of possible sums fits there, and only then widened.
//   Each such run starts from the value that centres its span, which the initial 32-bit sums take back.

#include <cstdint>
#include <span>
#include <vector>

#include "ir/layer.h"

namespace octavo::cpu {

struct Runs {
  /// For each run, a row of 16-bit starting values and then its steps.
  std::vector<int8_t> stream;
  std::vector<uint8_t> lengths;
  /// For each extra step, the step whose input it reads. They come last, in runs of their own.
  std::vector<int32_t> extra_steps;
};

/// `weights` is [step][column][4], for 8 or 16 columns, and `initial` has one sum a column.
Runs split_into_runs(std::span<const int8_t> weights, int32_t highest_input, std::span<int32_t> initial);

/// Whether the layer's runs would be long enough to beat products of 16 bits, going by a sample of its
/// weights.
bool runs_pay(const ir::ConvLayer& layer, int32_t highest_input);

}  // namespace octavo::cpu
