#pragma once

// Any epilogue, as straight-line code for one EpilogueForm. It gives the bytes of ir::finish_element.

#include <algorithm>

#include "backends/cuda/epilogue/run.cuh"
#include "backends/cuda/epilogue/tables.cuh"

namespace octavo::cuda {

/// Moves 1, 2, 4, 8 or 16 aligned bytes between memory and the words from `words` on.
template <int kBytes>
OCTAVO_DEVICE void load_words(const uint8_t* address, uint32_t* words) {
  if constexpr (kBytes == 16) {
    const uint4 v = *reinterpret_cast<const uint4*>(address);
    words[0] = v.x, words[1] = v.y, words[2] = v.z, words[3] = v.w;
  } else if constexpr (kBytes == 8) {
    const uint2 v = *reinterpret_cast<const uint2*>(address);
    words[0] = v.x, words[1] = v.y;
  } else if constexpr (kBytes == 4) {
    words[0] = *reinterpret_cast<const uint32_t*>(address);
  } else {
    words[0] = kBytes == 2 ? *reinterpret_cast<const uint16_t*>(address) : *address;
  }
}

template <int kBytes>
OCTAVO_DEVICE void store_words(uint8_t* address, const uint32_t* words) {
  if constexpr (kBytes == 16) *reinterpret_cast<uint4*>(address) = {words[0], words[1], words[2], words[3]};
  if constexpr (kBytes == 8) *reinterpret_cast<uint2*>(address) = {words[0], words[1]};
  if constexpr (kBytes == 4) *reinterpret_cast<uint32_t*>(address) = words[0];
  if constexpr (kBytes == 2) *reinterpret_cast<uint16_t*>(address) = words[0];
  if constexpr (kBytes == 1) *address = words[0];
}

/// One byte of `word` less a zero point, in two quick instructions.
template <bool kSigned>
OCTAVO_DEVICE float centred_byte(uint32_t word, int index, int zero_point) {
  // Floats near the one with these bits are integers.
  constexpr int kOffsetBits = 0x4b400000;
  return __int_as_float(dot_bytes<kSigned>(word, 1u << 8 * index, kOffsetBits)) -
         __int_as_float(kOffsetBits + zero_point);
}

/// A thread's kCount elements of one row, as they were loaded. They come in runs of kRun, as
/// EpilogueForm::run says.
template <EpilogueForm::Tensor kTensor, int kCount, int kRun>
struct Elements {
  static constexpr int kSize = kTensor.element_bytes(), kVector = kTensor.vector,
                       kWords = ceil_div(kCount * kSize, 4);

  static OCTAVO_DEVICE constexpr int offset_of(int index) { return index / kRun * 4 * kRun + index % kRun; }
  /// `channel` is the thread's first, and `channels` those of a whole row, which may be kNoRow.
  static OCTAVO_DEVICE bool has(int row, int channel, int channels, int index) {
    return row != kNoRow && channel + offset_of(index) < channels;
  }
  template <class Args>
  static OCTAVO_DEVICE uint8_t* address_of(const Args& tensor, uint32_t row, int channel) {
    return step_from(static_cast<uint8_t*>(const_cast<void*>(tensor.data)) + channel * kSize, row,
                     tensor.pitch * kSize);
  }

  static OCTAVO_DEVICE Elements load(const ir::OperandArgs& from, int row, int channel, int channels) {
    return load_at(address_of(from, row, channel), row, channel, channels);
  }

  /// From the thread's first element, which may be in shared memory.
  static OCTAVO_DEVICE Elements load_at(const uint8_t* first, int row, int channel, int channels) {
    Elements elements{};
#pragma unroll
    for (int i = 0; i < kCount; i += kVector) {
      uint32_t loaded[ceil_div(kVector * kSize, 4)]{};
      if (has(row, channel, channels, i)) load_words<kVector * kSize>(first + offset_of(i) * kSize, loaded);
#pragma unroll
      for (int w = 0; w < ceil_div(kVector * kSize, 4); ++w)
        elements.words[i * kSize / 4 + w] |= loaded[w] << i * kSize % 4 * 8;
    }
    return elements;
  }

  OCTAVO_DEVICE void store(const ir::OutputArgs& to, int row, int channel, int channels) const {
    uint8_t* first = address_of(to, row, channel);
#pragma unroll
    for (int i = 0; i < kCount; i += kVector) {
      const uint32_t part = words[i * kSize / 4] >> i * kSize % 4 * 8;
      if (has(row, channel, channels, i))
        store_words<kVector * kSize>(first + offset_of(i) * kSize,
                                     kVector * kSize < 4 ? &part : words + i * kSize / 4);
    }
  }

  /// As ir::load_centred gives it.
  OCTAVO_DEVICE float centred(const ir::OperandArgs& from, int index) const {
    if constexpr (kSize == 4) return __uint_as_float(words[index]);
    if constexpr (kSize == 2) return unpack_half(words[index / 2], index % 2);
    return centred_byte < kTensor.element ==
           ir::Element::Int8 > (words[index / 4], index % 4, from.zero_point);
  }

  uint32_t words[kWords];
};

/// Finishes a thread's kCount channels, in any number of rows. Tables is one of tables.cuh, or the like.
template <EpilogueForm kForm, int kCount, class Tables = GlobalTables<kForm>>
class FormedEpilogue {
 public:
  static constexpr bool kHasOperand = kForm.combine != ir::Combine::None;
  using Operand = Elements<kForm.operand, kHasOperand ? kCount : 1, kForm.run>;

  /// `channel` is the thread's first, and `channels` those of a whole row.
  OCTAVO_DEVICE FormedEpilogue(const ir::EpilogueArgs& args, int channel, int channels)
      : FormedEpilogue(args, channel, channels, {args, channel}) {}
  OCTAVO_DEVICE FormedEpilogue(const ir::EpilogueArgs& args, int channel, int channels, const Tables& tables)
      : args_(args), channel_(channel), channels_(channels), tables_(tables) {}

  /// For a fragment that starts at `column`.
  static OCTAVO_DEVICE int first_channel(int column) { return column + lane_index() % 4 * kRun; }

  /// Apart from finish(), so that a kernel can have many rows on their way. A row may be kNoRow.
  OCTAVO_DEVICE Operand fetch(int row) const {
    if constexpr (!kHasOperand) return {};
    if (kForm.shares_operand && row != kNoRow) row /= static_cast<uint32_t>(args_.rows_per_operand_row);
    return Operand::load(args_.operand, row, channel_, channels_);
  }

  /// The first step, for a kernel that has no quicker source of multipliers and biases.
  OCTAVO_DEVICE void scale(float (&values)[kCount], int border = 0) const {
    multiply_add(values, Table::Multiplier, Table::Bias, kForm.has_border_classes ? border : 0);
  }

  /// All that follows scale().
  OCTAVO_DEVICE void finish(int row, float (&values)[kCount], const Operand& operand) const {
    activate(values, operand);
    encode<0>(values).store(args_.outputs[0], row, channel_, channels_);
    if constexpr (kForm.output_count > 1) encode<1>(values).store(args_.outputs[1], row, channel_, channels_);
  }

  /// The same for one output, which is returned. It is stored too, unless the row is kNoRow.
  OCTAVO_DEVICE auto finish_in_registers(int row, float (&values)[kCount], const Operand& operand) const {
    activate(values, operand);
    const auto elements = encode<0>(values);
    elements.store(args_.outputs[0], row, channel_, channels_);
    return elements;
  }

 private:
  static constexpr int kRun = kForm.run;
  // An approximation that is good to 11 bits will do where no result keeps more.
  static constexpr bool kIsCoarse =
      kForm.outputs[0].tensor.element != ir::Element::Float32 &&
      (kForm.output_count == 1 || kForm.outputs[1].tensor.element != ir::Element::Float32);

  // The compiler keeps the entries in registers from row to row, where it has room.
  OCTAVO_DEVICE void multiply_add(float (&values)[kCount], Table factors, Table terms, int border = 0) const {
    float factor[kCount], term[kCount];
    tables_.load(factors, 0, factor);
    tables_.load(terms, border, term);
#pragma unroll
    for (int i = 0; i < kCount; ++i) values[i] = fmaf(values[i], factor[i], term[i]);
  }

  OCTAVO_DEVICE void combine(float (&values)[kCount], const Operand& operand) const {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      values[i] = kForm.combine == ir::Combine::MultiplyAfterActivation
                      ? values[i] * (operand.centred(args_.operand, i) * args_.operand.scale)
                      : fmaf(operand.centred(args_.operand, i), args_.operand.scale, values[i]);
    }
  }

  OCTAVO_DEVICE void activate(float (&values)[kCount], const Operand& operand) const {
    if constexpr (kForm.combine == ir::Combine::Add) combine(values, operand);
    apply_activation(values);
    if constexpr (kForm.combine > ir::Combine::Add) combine(values, operand);
  }

  OCTAVO_DEVICE void apply_activation(float (&values)[kCount]) const {
    constexpr ir::ActivationKind kKind = kForm.activation;
    if constexpr (kKind == ir::ActivationKind::Clamp && !kForm.has_upper_bound) {
#pragma unroll
      for (float& value : values) value = fmaxf(value, kForm.is_relu ? 0 : args_.activation.alpha);
    } else if constexpr (kKind == ir::ActivationKind::Silu && kIsCoarse) {
#pragma unroll
      for (float& value : values) value = coarse_silu(value);
    } else {
      float slopes[kCount]{};
      if constexpr (kKind == ir::ActivationKind::PRelu)
        load_global_entries<kRun>(args_.slope + channel_, slopes);
      activate_all(values, {kKind, args_.activation.alpha, args_.activation.beta},
                   [&](int i) { return slopes[i]; });
    }
  }

  template <int kOutput>
  OCTAVO_DEVICE auto encode(const float (&results)[kCount]) const {
    constexpr EpilogueForm::Output kTo = kForm.outputs[kOutput];
    constexpr int kSize = kTo.tensor.element_bytes();
    const ir::OutputArgs& to = args_.outputs[kOutput];
    float values[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i)
      values[i] = kTo.scaling == EpilogueForm::Scaling::Uniform ? results[i] * to.scale : results[i];
    if constexpr (kTo.scaling == EpilogueForm::Scaling::ByChannel)
      multiply_add(values, kOutput ? Table::SecondScale : Table::FirstScale,
                   kOutput ? Table::SecondOffset : Table::FirstOffset);

    Elements<kTo.tensor, kCount, kRun> elements;
    if constexpr (kSize == 1) {
      float quads[round_up(kCount, 4)]{};
#pragma unroll
      for (int i = 0; i < kCount; ++i) quads[i] = values[i];
      if constexpr (kTo.has_zero_point) add_zero_point(quads, to.zero_point);
      quantize(quads, 0, kTo.packs_signed(), elements.words);
#pragma unroll
      for (uint32_t& word : elements.words) word ^= kTo.flips_sign ? 0x80808080 : 0;
    } else {
#pragma unroll
      for (int i = 0; i < kCount * kSize / 4; ++i)
        elements.words[i] =
            kSize == 4 ? __float_as_uint(values[i]) : pack_halves(values[2 * i], values[2 * i + 1]);
    }
    return elements;
  }

  const ir::EpilogueArgs& args_;
  int channel_, channels_;
  Tables tables_;
};

}  // namespace octavo::cuda
