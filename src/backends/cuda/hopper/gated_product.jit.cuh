#pragma once

// wgmma_conv.cuh for a gated pair of products. A thread has the same channels of both, so the first's result
// goes from its registers into the second's epilogue. It is rounded as if it had been stored.

#include "backends/cuda/epilogue/formed.cuh"
#include "backends/cuda/hopper/wgmma_conv.cuh"

namespace octavo::cuda {

template <GatedWgmmaForm kForm, class Tile>
struct GatedFinisher {
  using Epilogue = FormedEpilogue<kForm.second.epilogue, 16>;
  static constexpr bool kRoundsToHalf = kForm.second.epilogue.operand.element == ir::Element::Float16;

  Tile tile;

  OCTAVO_DEVICE void finish(const int* sums) const {
#pragma unroll
    for (int pair = 0; pair < Tile::kFragments; pair += 2) {
      const FragmentRows at = FragmentRows::at(tile.shape, tile.first_row(pair / Tile::kAcross));
      const Epilogue epilogue(tile.epilogue.general.args, Epilogue::first_channel(tile.column_of(pair) / 2),
                              tile.shape.group_outputs.value());
      float values[2][2][16];
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        convert_sums(sums + (pair + i) * kFragmentSums, values[i]);
        apply_scales(tile.scales_of(pair + i), values[i]);
      }
#pragma unroll
      for (int half = 0; half < 2; ++half)
        epilogue.finish(at.rows[half], values[1][half], finish_first(values[0][half]));
    }
  }

  static OCTAVO_DEVICE typename Epilogue::Operand finish_first(float (&values)[16]) {
    if constexpr (kForm.first_activation == ir::ActivationKind::Silu && kRoundsToHalf) {
#pragma unroll
      for (float& value : values) value = coarse_silu(value);
    } else {
      activate_all(values, {kForm.first_activation}, [](int) { return 0.f; });
    }
    typename Epilogue::Operand operand;
#pragma unroll
    for (int i = 0; i < Epilogue::Operand::kWords; ++i)
      operand.words[i] =
          kRoundsToHalf ? pack_halves(values[2 * i], values[2 * i + 1]) : __float_as_uint(values[i]);
    return operand;
  }
};

template <GatedWgmmaForm kForm>
struct OfGatedForm {
  template <class Tile>
  using Finish = GatedFinisher<kForm, Tile>;
};

template <GatedWgmmaForm kForm>
struct GatedProduct : WgmmaConvBlock<kForm.second.tile, OfGatedForm<kForm>::template Finish> {
  using Args = WgmmaConvArgs;
  static constexpr int kThreads = kWgmmaTiles[kForm.second.tile].threads(),
                       kBlocksPerMultiprocessor = kWgmmaTiles[kForm.second.tile].blocks_per_multiprocessor;

  using WgmmaConvBlock<kForm.second.tile, OfGatedForm<kForm>::template Finish>::WgmmaConvBlock;
};

}  // namespace octavo::cuda
