#pragma once

// wgmma_conv.cuh with straight-line code for one epilogue, of a form that none of the kinds has.

#include "backends/cuda/epilogue/formed.cuh"
#include "backends/cuda/hopper/wgmma_conv.cuh"

namespace octavo::cuda {

/// The maps of the outputs lie in shared memory, behind the tile's scales and like them.
template <EpilogueForm kForm, int kTileColumns>
struct TileTables {
  GlobalTables<kForm> global;
  /// The fragment's.
  const ScalePair* scales;

  OCTAVO_DEVICE void load(Table table, int border, float (&values)[16]) const {
    if (table == Table::Multiplier || table == Table::Bias) return global.load(table, border, values);
    constexpr bool kMapsFirst = kForm.maps_output(0);
    const ScalePair* pairs = scales + (table >= Table::SecondScale && kMapsFirst ? 2 : 1) * kTileColumns / 2;
#pragma unroll
    for (int i = 0; i < 16; i += 2) {
      const ScalePair pair = pairs[2 * i + lane_index() % 4];
      const bool is_scale = table == Table::FirstScale || table == Table::SecondScale;
      values[i] = is_scale ? pair.multiplier[0] : pair.bias[0];
      values[i + 1] = is_scale ? pair.multiplier[1] : pair.bias[1];
    }
  }
};

template <EpilogueForm kForm, int kTileColumns>
struct FormedStep {
  using Epilogue = FormedEpilogue<kForm, 16, TileTables<kForm, kTileColumns>>;

  struct Operand {
    typename Epilogue::Operand rows[2];
  };

  static OCTAVO_DEVICE Epilogue epilogue_at(const ConvEpilogue& epilogue, int column, const ConvShape& shape,
                                            const ScalePair* scales) {
    const int channel = Epilogue::first_channel(column);
    return {epilogue.general.args, channel, shape.columns, {{epilogue.general.args, channel}, scales}};
  }

  static OCTAVO_DEVICE Operand fetch(const ConvEpilogue& epilogue, const FragmentRows& at, int column,
                                     const ConvShape& shape) {
    const Epilogue own = epilogue_at(epilogue, column, shape, nullptr);
    return {{own.fetch(at.rows[0]), own.fetch(at.rows[1])}};
  }

  static OCTAVO_DEVICE void finish(const ConvEpilogue& epilogue, const FragmentRows& at, int column,
                                   const ConvShape& shape, const int* sums, const ScalePair* scales,
                                   const Operand& operand) {
    const ir::EpilogueArgs& args = epilogue.general.args;
    const Epilogue own = epilogue_at(epilogue, column, shape, scales);
    float values[2][16];
    convert_sums(sums, values);
    if constexpr (!kForm.has_border_classes) apply_scales(scales, values);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      if constexpr (kForm.has_border_classes) {
        const Pixel pixel = pixel_of(min(at.rows[half], shape.rows - 1), shape.height, shape.width);
        own.scale(values[half], __ldg(args.row_class + pixel.y) + __ldg(args.column_class + pixel.x));
      }
      own.finish(at.rows[half], values[half], operand.rows[half]);
    }
  }
};

template <EpilogueForm kForm>
struct OfForm {
  template <class Tile>
  using Finish = UnrolledFinisher<Tile, FormedStep<kForm, Tile::kAcross * kFragmentColumns>>;
};

template <WgmmaForm kForm>
struct WgmmaConv : WgmmaConvBlock<kForm.tile, OfForm<kForm.epilogue>::template Finish> {
  using Args = WgmmaConvArgs;
  static constexpr int kThreads = kWgmmaTiles[kForm.tile].threads(),
                       kBlocksPerMultiprocessor = kWgmmaTiles[kForm.tile].blocks_per_multiprocessor;

  using WgmmaConvBlock<kForm.tile, OfForm<kForm.epilogue>::template Finish>::WgmmaConvBlock;
};

}  // namespace octavo::cuda
