#pragma once

// The line between code for any CPU, which plans and shares out the work, and the vector loops in simd/,
// which are compiled once for each instruction set. Only plain data crosses it.

#include <cstdint>

#include "expr/tile_loops.h"
#include "ir/epilogue.h"
#include "ir/resample_tap.h"

namespace octavo::cpu {

/// The most channels that one step of any vector loop covers. Loops may read, but never write, this many
/// elements past the end of a row.
inline constexpr int kChannelGroup = 64;

/// A rectangle of accumulators on its way to a layer's outputs.
struct Block {
  const void* sums;
  int64_t pitch;
  /// They are 32-bit integers, or else elements, less the zero point.
  bool are_integers;
  ir::Element element;
  int32_t zero_point;

  int64_t first_row;
  int64_t row_count;
  /// If set, where each row goes, counting from `first_row`; negative for a row that goes nowhere.
  const int64_t* rows;
  /// If set, the border class of each row.
  const int32_t* borders;
  int64_t first_channel;
  int64_t channel_count;
};

/// Part of a float image with up to four planes, on its way to pixels of four bytes.
struct Planes {
  const float* first;
  int64_t plane_step;
  int64_t channels;
  int64_t first_row;
  int64_t pixels;
};

/// The part of a pool's window that is inside the image, for some channels. Steps are in bytes.
struct PoolWindow {
  const void* first;
  ir::Element element;
  int32_t zero_point;
  int64_t height, row_step;
  int64_t width, column_step;
  int64_t channel_count;
};

/// Elements from one row of a product's sums to the next: a channel group, and room for a last vector that
/// starts inside it.
inline constexpr int kSumPitch = kChannelGroup + 16;

/// Weights that fit in L1. A panel with no more is multiplied in one pass, and needs no scratch.
inline constexpr int64_t kLeastChunkBytes = 24 << 10;

/// Memory to bring into the cache while multiplying: `bytes` for each row of the product, `step` apart.
struct Fetch {
  const void* first;
  int64_t step;
  int64_t bytes;
};

/// Some pixels times one panel of packed weights. In step s, pixel r is read at sources[r] + offsets[s].
struct Product {
  const uint8_t* const* sources;
  int64_t row_count;
  /// The distance between the sources of neighbouring rows of a line, and between the pixels of a window.
  int64_t source_step, pixel_step;

  const int32_t* offsets;
  int64_t steps;
  int32_t vectors;
  const int8_t* weights;
  /// What each column's sum starts from.
  const int32_t* initial;
  /// The weights to keep in a cache while all the rows pass over them.
  int64_t chunk_bytes;

  /// Where sums are taken in runs: the lengths of the runs, and the offsets of the steps that follow `steps`.
  const uint8_t* run_lengths;
  int64_t run_count;
  const int32_t* extra_offsets;
  int64_t extra_steps;

  /// What later products will read, without gaps, and what the epilogue of this one will read and write.
  Fetch later_weights, later_input;
  Fetch operand, output;

  int32_t* sums;
  /// If set, the multiplier applies it, for rows that follow one another, and `sums` is only scratch.
  const ir::EpilogueArgs* epilogue;
  int64_t first_row, first_channel, channel_count;
  /// Whether the epilogue makes nothing as large as 2^30 of any sums and bytes.
  bool has_small_results;
};

/// The instruction that multiplies, as far as packing and staging must know it.
struct Multiplier {
  /// 32-bit sums in a vector, and vectors across a panel.
  int32_t lanes;
  int32_t panel_vectors;
  /// Neighbouring elements of a pixel that one step multiplies.
  int32_t step_elements;
  /// Pixels that must be evenly spaced in memory, and pixels to multiply before each epilogue.
  int32_t tile_rows;
  int32_t block_rows;
  /// Whether its input, its weights and its sums are floats, which lie where bytes and integers would.
  bool takes_floats;
  bool takes_signed_input;
  /// Whether it sums in 16 bits, in runs too short to overflow; see runs.h.
  bool sums_in_runs;
  /// If set, its input is 16 bits wide. This is then how pixels are staged: as by Routines::copy_pixels, into
  /// twice the room.
  void (*widen_pixels)(uint8_t* to, int64_t to_step, const uint8_t* from, int64_t from_step, int64_t pixels,
                       int64_t bytes, bool is_signed);

  void (*multiply)(const Product& product);
  /// If set, whether it can apply an epilogue itself, and should for such a product.
  bool (*can_finish)(const ir::EpilogueArgs& epilogue, const Product& product);
  /// If set, they surround a thread's calls.
  void (*begin)();
  void (*end)();
};

/// A tile of Winograd's F(4x4, 3x3): its sides, and the points at which it takes a product.
inline constexpr int kTileOutputs = 4, kTileInputs = 6, kTilePoints = kTileInputs * kTileInputs;

/// Along an axis where a tile has only two outputs, its fifth input is free, and is chosen to make this point
/// 0.
inline constexpr int kVanishingPoint = 3;

/// A tile's pixels, row by row, and how many of its outputs exist.
struct TilePixels {
  const uint8_t* pixels[kTilePoints];
  int height, width;
};

struct Winograd {
  /// From a tile to whole vectors of channels at each point.
  using Spread = void(const TilePixels& tile, int64_t channels, int16_t* points, int64_t point_step);
  Spread *spread_signed, *spread_unsigned;
  /// A step is two channels of 16 bits.
  Multiplier multiplier;
  /// From the products at each point to the sums of a tile's outputs, which are kSumPitch apart.
  void (*gather)(const int32_t* points, int64_t point_step, int64_t channels, int height, int width,
                 int32_t* sums);
};

inline constexpr int kNormRows = 4;

/// Rows to normalise. The results have room for a multiple of kNormRows rows, each of whole vectors.
struct NormRows {
  const float* first;
  int64_t pitch, row_count, length;
  bool centred;
  float epsilon;
  float* results;
  int64_t result_pitch;
};

/// The queries of a tile on floats, and the most of a block.
inline constexpr int kAttentionRows = 6, kAttentionBlock = 64;

/// `count` vectors of `size` floats, each at its own offset.
struct Tokens {
  const float* base;
  const int64_t* offsets;
  int64_t size, count;
};

/// One head's keys and values, in the order in which its products read them.
struct PackedHead {
  bool is_ready;
  /// Each has room for its matrix, with both sides rounded up to channel groups.
  float *keys, *values;
};

/// The keys and values of one head, and what the blocks of its queries have made of them so far.
struct AttentionHead {
  Tokens keys, values;
  float scale;
  int32_t mask_count;
  /// The sizes of the keys and of the values, and the count of keys, in whole cache lines.
  int64_t query_pitch, value_pitch, score_pitch;
  /// Scratch, each with its pitch of floats for each query that the routine takes at once.
  float *queries, *scores, *sums;
  PackedHead floats, shorts;

  /// For 16-bit factors: the keys' greatest length, and what a unit of a key stands for. Then what a unit of
  /// each column of the values does, and what 0 does.
  bool is_measured;
  float longest_key, key_unit;
  float *value_units, *value_means;
};

/// Some queries against all the keys of a head.
struct AttentionBlock {
  Tokens queries;
  /// The first query's row of each mask, and the floats from there to the next query's.
  const float* masks[2];
  int64_t mask_steps[2];
  /// A row of the head's value_pitch for each query, with room for whole tiles and whole vectors of rows.
  float* results;
  /// What to fetch meanwhile. A head's tokens are too far apart for the hardware to foresee.
  Tokens later[3];
  const float* later_masks[2];
  int64_t later_mask_floats[2];
};

using Attend = void(AttentionHead& head, const AttentionBlock& block);

struct Routines {
  Multiplier dense;
  /// Where `dense` sums in runs, the one for weights whose runs would be short.
  const Multiplier* widening;
  /// Its panel is four vectors of channels, and each offset is one tap. A lane holds `step_elements` taps.
  Multiplier depthwise;
  Multiplier float_dense, float_depthwise;
  /// Both are null where products of 16 bits are too slow for them to gain.
  const Winograd* winograd;
  Attend* attend_in_shorts;
  /// Copies `bytes` of each pixel, plus `lift`, modulo 256. It may spoil kChannelGroup bytes after the last.
  void (*copy_pixels)(uint8_t* to, int64_t to_step, const uint8_t* from, int64_t from_step, int64_t pixels,
                      int64_t bytes, uint8_t lift);

  /// Applies the epilogue. The sums may lie in an output, each in its own place.
  void (*finish)(const ir::EpilogueArgs& epilogue, const Block& block);
  /// The same for an epilogue with one output, no operand and no activation.
  void (*quantize_planes)(const ir::EpilogueArgs& epilogue, const Planes& planes);

  /// Both fill whole channel groups: with elements of the window's type, and with floats.
  void (*window_max)(const PoolWindow& window, void* largest);
  void (*window_average)(const PoolWindow& window, float divisor, float* average);
  /// For some pixels of a line, whose sums are `pitch` apart. The window starts at the image, and its height
  /// and width count a pixel's taps.
  void (*window_blend)(const PoolWindow& window, const ir::ResampleTap* rows, const ir::ResampleTap* columns,
                       int64_t pixels, float* sums, int64_t pitch);

  /// The accumulators of a NormLayer for some rows, and of an AttentionLayer for one block.
  void (*normalise)(const NormRows& rows);
  Attend* attend;

  expr::TileLoops tile_loops;
};

extern const Routines kPortable, kAvx2, kAvxVnni, kAvx512Vnni, kAmx, kArmDot, kArmI8mm;

}  // namespace octavo::cpu
