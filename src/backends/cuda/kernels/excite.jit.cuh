#pragma once

// Squeeze-and-excite: a global average pool, one or two products of its result, and the layer that this
// gates. Apart, they are up to four kernels that mostly wait for each other. Here one block, or one cluster
// of blocks, takes an image through all of them. Its weights arrive while the kernel before still runs, and
// the vectors between the stages stay in shared memory, where every block of the cluster gets a copy.

#include <type_traits>

#include "backends/cuda/epilogue/formed.cuh"
#include "backends/cuda/kernels/excite.h"
#if __CUDA_ARCH__ == 900
#include "backends/cuda/hopper/async.cuh"
#endif

namespace octavo::cuda {

/// Before Hopper, a cluster is one block.
OCTAVO_DEVICE void synchronize_blocks() {
#if __CUDA_ARCH__ == 900
  __syncwarp();
  synchronize_cluster();
#else
  __syncthreads();
#endif
}

/// The same place in the shared memory of a block of the cluster.
template <class T>
OCTAVO_DEVICE T* in_block(T* own, int block) {
#if __CUDA_ARCH__ == 900
  asm("mapa.u64 %0, %0, %1;" : "+l"(own) : "r"(block));
#endif
  return own;
}

template <ExciteForm kForm>
class Excite {
 public:
  using Args = ExciteArgs;
  static constexpr int kThreads = ExciteForm::kThreads, kBlocksPerMultiprocessor = 2;

  OCTAVO_DEVICE Excite(const Args& args, uint8_t* shared)
      : args_(args),
        shared_(shared),
        line_(args.runs.divide(threadIdx.x).quotient),
        channel_(args.runs.divide(threadIdx.x).remainder * kRun) {}

  OCTAVO_DEVICE void run() const {
    release_next_kernel();
#pragma unroll 1
    for (int at = 16 * threadIdx.x; at < args_.table_bytes; at += 16 * kThreads)
      copy_async<uint4>(shared_ + at, args_.tables + rank() * args_.table_bytes + at, true);
    commit_copies();
    await_previous_kernel();

    sum_pixels();
    Gated ahead[kGatedAhead];
    if constexpr (kForm.has_gate) load_pixels(args_.gated, first_pixel(), ahead);
    await_copies<0>();
    join_lines();
    synchronize_blocks();
    finish_pool();
    __syncthreads();
    multiply<1>();
    if constexpr (kForm.stage_count > 2) multiply<2>();
    if constexpr (kForm.has_gate) gate(ahead);
  }

 private:
  static constexpr int kRun = ExciteForm::kRun, kLast = kForm.stage_count - 1;
  static constexpr bool kPoolsBytes = kForm.pooled.element_bytes() == 1;
  using Sum = std::conditional_t<kPoolsBytes, int, float>;
  using Pooled = Elements<kForm.pooled, kRun, kRun>;
  using Gated = Elements<kForm.gated, kRun, kRun>;
  // As many pixels are on their way as fill 16 registers.
  static constexpr int kPooledAhead = 16 / Pooled::kWords, kGatedAhead = 16 / Gated::kWords;

  OCTAVO_DEVICE int blocks() const { return 1 << args_.log_blocks; }
  OCTAVO_DEVICE int rank() const { return blockIdx.x & (blocks() - 1); }
  OCTAVO_DEVICE int image() const { return blockIdx.x >> args_.log_blocks; }
  OCTAVO_DEVICE int channels() const { return args_.stages[0].channels; }
  OCTAVO_DEVICE int line_size() const { return args_.runs.value() * kRun; }
  OCTAVO_DEVICE int first_pixel() const {
    return line_ < args_.lines ? rank() * args_.lines + line_ : args_.pixels;
  }
  OCTAVO_DEVICE int pixel_step() const { return args_.lines << args_.log_blocks; }
  OCTAVO_DEVICE int row_of(int pixel) const {
    return pixel < args_.pixels ? image() * args_.pixels + pixel : kNoRow;
  }
  template <class T>
  OCTAVO_DEVICE T* at(int offset) const {
    return reinterpret_cast<T*>(shared_ + offset);
  }

  template <class Pixels, int kCount>
  OCTAVO_DEVICE void load_pixels(const ir::OperandArgs& from, int first, Pixels (&pixels)[kCount]) const {
#pragma unroll
    for (int i = 0; i < kCount; ++i)
      pixels[i] = Pixels::load(from, row_of(first + i * pixel_step()), channel_, channels());
  }

  OCTAVO_DEVICE void sum_pixels() const {
    Sum sums[kRun]{};
#pragma unroll 1
    for (int first = first_pixel(); first < args_.pixels; first += kPooledAhead * pixel_step()) {
      Pooled pixels[kPooledAhead];
      load_pixels(args_.pooled, first, pixels);
#pragma unroll
      for (int i = 0; i < kPooledAhead * kRun; ++i) {
        const int c = i % kRun;
        if constexpr (kPoolsBytes) {
          sums[c] = dot_bytes < kForm.pooled.element ==
                    ir::Element::Int8 > (pixels[i / kRun].words[c / 4], 1u << c % 4 * 8, sums[c]);
        } else {
          sums[c] += pixels[i / kRun].centred(args_.pooled, c);
        }
      }
    }
    if (line_ >= args_.lines) return;
#pragma unroll
    for (int c = 0; c < kRun; ++c) at<Sum>(args_.sums_offset)[threadIdx.x * kRun + c] = sums[c];
  }

  // Leaves the block's sums in the first line.
  OCTAVO_DEVICE void join_lines() const {
    constexpr int kJoined = 8;
    Sum* sums = at<Sum>(args_.sums_offset);
#pragma unroll 1
    for (int lines = args_.lines; lines > 1; lines = ceil_div(lines, kJoined)) {
      const int size = lines * line_size(), kept = ceil_div(lines, kJoined) * line_size();
      __syncthreads();
#pragma unroll 1
      for (int i = threadIdx.x; i < kept; i += kThreads) {
        Sum total = 0;
#pragma unroll
        for (int j = 0; j < kJoined; ++j) total += i + j * kept < size ? sums[i + j * kept] : 0;
        sums[i] = total;
      }
    }
  }

  // Every block finishes every channel, which is quicker than to pass the results round.
  OCTAVO_DEVICE void finish_pool() const {
    constexpr int kMostBlocks = 8;
#pragma unroll 1
    for (int channel = threadIdx.x; channel < channels(); channel += kThreads) {
      Sum total = -args_.pooled.zero_point * args_.pixels;
#pragma unroll
      for (int block = 0; block < kMostBlocks; ++block) {
        if (block < blocks()) total += *in_block(at<Sum>(args_.sums_offset) + channel, block);
      }
      const float average = static_cast<float>(total) / static_cast<float>(args_.pixels);
      store<0>(at<uint8_t>(args_.stages[0].result_offset), channel, finish<0>(average, channel));
    }
  }

  // `index` counts the channels whose maps this block has.
  template <int kStage>
  OCTAVO_DEVICE float finish(float sum, int index) const {
    const Args::Stage& stage = args_.stages[kStage];
    const ChannelMap map = at<ChannelMap>(stage.maps_offset)[index];
    float value[]{fmaf(sum, map.multiplier, map.bias)};
    activate_all(value, {kForm.stages[kStage].activation, stage.activation.alpha, stage.activation.beta},
                 [](int) { return 0.f; });
    return fmaf(value[0], map.scale, map.offset);
  }

  template <int kStage>
  OCTAVO_DEVICE void store(void* vector, int64_t index, float value) const {
    constexpr ir::Element kElement = kForm.stages[kStage].result;
    if constexpr (kElement == ir::Element::Float32) {
      static_cast<float*>(vector)[index] = value;
    } else if constexpr (kElement == ir::Element::Float16) {
      static_cast<uint16_t*>(vector)[index] = pack_halves(value, 0);
    } else {
      float values[4]{value};
      uint32_t word[1];
      quantize(values, args_.stages[kStage].zero_point, kElement == ir::Element::Int8, word);
      static_cast<uint8_t*>(vector)[index] = word[0];
    }
  }

  template <int kStage>
  OCTAVO_DEVICE void multiply() const {
    constexpr bool kIsSigned = kForm.stages[kStage - 1].result == ir::Element::Int8;
    const Args::Stage& stage = args_.stages[kStage];
    const int sharers = 1 << stage.log_sharers, part = threadIdx.x & (sharers - 1);
    const uint4* inputs = at<uint4>(args_.stages[kStage - 1].result_offset) + part;
#pragma unroll 1
    for (int thread = threadIdx.x; thread < stage.threads(); thread += kThreads) {
      const uint4* weights = at<uint4>(stage.weights_offset) + thread;
      int sums[4]{};
#pragma unroll 4
      for (int step = 0; step < stage.steps; ++step) {
        const uint4 x = inputs[step * sharers], w = weights[step * stage.threads()];
#pragma unroll
        for (int i = 0; i < 4; ++i) sums[i] = dot_bytes<kIsSigned>(word_of(x, i), word_of(w, i), sums[i]);
      }
      int sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
#pragma unroll 1
      for (int distance = 1; distance < sharers; distance *= 2) sum += __shfl_xor_sync(~0u, sum, distance);

      const int index = thread >> stage.log_sharers, channel = rank() * stage.share + index;
      if (index >= stage.share || channel >= stage.channels) continue;
      const float value = finish<kStage>(static_cast<float>(sum), index);
      if constexpr (kStage == kLast && !kForm.has_gate) {
        const ir::OutputArgs& to = args_.epilogue.outputs[0];
        if (part == 0) store<kStage>(to.data, image() * to.pitch + channel, value);
      } else {
#pragma unroll 1
        for (int block = part; block < blocks(); block += sharers)
          store<kStage>(in_block(at<uint8_t>(stage.result_offset), block), channel, value);
      }
    }
    // A block must also outlast the others' reading of its sums.
    if (kStage == 1 || kForm.has_gate) synchronize_blocks();
  }

  OCTAVO_DEVICE void gate(Gated (&pixels)[kGatedAhead]) const {
    using Epilogue = FormedEpilogue<kForm.epilogue, kRun>;
    const Epilogue epilogue(args_.epilogue, channel_, channels());
    const int offset = args_.stages[kLast].result_offset + channel_ * Epilogue::Operand::kSize;
    const auto operand = Epilogue::Operand::load_at(at<uint8_t>(offset), 0, channel_, channels());
#pragma unroll 1
    for (int first = first_pixel(); first < args_.pixels; first += kGatedAhead * pixel_step()) {
      if (first != first_pixel()) load_pixels(args_.gated, first, pixels);
#pragma unroll
      for (int i = 0; i < kGatedAhead; ++i) {
        const int row = row_of(first + i * pixel_step());
        if (row == kNoRow) break;
        float values[kRun];
#pragma unroll
        for (int c = 0; c < kRun; ++c) values[c] = pixels[i].centred(args_.gated, c);
        epilogue.scale(values);
        epilogue.finish(row, values, operand);
      }
    }
  }

  const Args& args_;
  uint8_t* shared_;
  int line_, channel_;
};

}  // namespace octavo::cuda
