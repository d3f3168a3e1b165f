#pragma once

#include "backends/cpu/routines.h"
#include "backends/cpu/simd/vector.h"

namespace octavo::cpu {
namespace {

template <class Vector, class Scalar>
void window_max_of(const PoolWindow& window, Scalar lowest, uint8_t* largest) {
  constexpr int kVectors = kChannelGroup / kVectorBytes;
  const auto bytes = static_cast<int64_t>(window.channel_count * sizeof(Scalar));
  for (int64_t first = 0; first < bytes; first += kChannelGroup) {
    Vector best[kVectors];
    OCTAVO_UNROLL
    for (Vector& vector : best) vector = splat<Vector>(lowest);
    for (int64_t y = 0; y < window.height; ++y) {
      const uint8_t* tap = static_cast<const uint8_t*>(window.first) + y * window.row_step + first;
      for (int64_t x = 0; x < window.width; ++x, tap += window.column_step) {
        OCTAVO_UNROLL
        for (int i = 0; i < kVectors; ++i) best[i] = max(load<Vector>(tap + i * kVectorBytes), best[i]);
      }
    }
    OCTAVO_UNROLL
    for (int i = 0; i < kVectors; ++i) store(largest + first + i * kVectorBytes, best[i]);
  }
}

inline void window_max(const PoolWindow& window, void* largest) {
  auto* to = static_cast<uint8_t*>(largest);
  if (window.element == ir::Element::Int8) return window_max_of<SignedBytes>(window, int8_t{-128}, to);
  if (window.element == ir::Element::UInt8) return window_max_of<Bytes>(window, uint8_t{0}, to);
  window_max_of<Floats>(window, -__builtin_inff(), to);
}

/// Calls body.operator()<vectors>(first channel) to cover the channels. Several vectors share a window's
/// loops.
template <class Body>
OCTAVO_INLINE void for_each_channel_run(int64_t channels, const Body& body) {
  int64_t channel = 0;
  for (; channel + 3 * kLanes < channels; channel += 4 * kLanes) body.template operator()<4>(channel);
  for (; channel < channels; channel += kLanes) body.template operator()<1>(channel);
}

/// Sums short runs in the type that `load_tap` gives, which is exact for bytes, and those sums as doubles.
template <class LoadTap>
void window_average_of(const PoolWindow& window, float divisor, float* average, int64_t element_bytes,
                       LoadTap load_tap) {
  using Doubles = double __attribute__((vector_size(2 * kVectorBytes)));
  using Run = decltype(load_tap(nullptr));
  constexpr int64_t kLongestRun = 256;
  const bool is_one_run = window.height * window.width <= kLongestRun;
  for_each_channel_run(window.channel_count, [&]<int N>(int64_t channel) {
    const uint8_t* first = static_cast<const uint8_t*>(window.first) + channel * element_bytes;
    const auto add_taps = [&](Run(&run)[N], int64_t y, int64_t x,
                              int64_t end) __attribute__((always_inline)) {
      for (const uint8_t* tap = first + y * window.row_step + x * window.column_step; x < end;
           ++x, tap += window.column_step) {
        OCTAVO_UNROLL
        for (int i = 0; i < N; ++i) run[i] += load_tap(tap + i * kLanes * element_bytes);
      }
    };
    Floats sums[N];
    if (is_one_run) {
      Run run[N]{};
      for (int64_t y = 0; y < window.height; ++y) add_taps(run, y, 0, window.width);
      OCTAVO_UNROLL
      for (int i = 0; i < N; ++i) sums[i] = __builtin_convertvector(run[i], Floats);
    } else {
      Doubles totals[N]{};
      for (int64_t y = 0; y < window.height; ++y) {
        for (int64_t x = 0; x < window.width; x += kLongestRun) {
          Run run[N]{};
          add_taps(run, y, x, min(x + kLongestRun, window.width));
          OCTAVO_UNROLL
          for (int i = 0; i < N; ++i) totals[i] += __builtin_convertvector(run[i], Doubles);
        }
      }
      OCTAVO_UNROLL
      for (int i = 0; i < N; ++i) sums[i] = __builtin_convertvector(totals[i], Floats);
    }
    OCTAVO_UNROLL
    for (int i = 0; i < N; ++i) store(average + channel + i * kLanes, sums[i] / divisor);
  });
}

/// Calls body(the bytes of an element, a function that loads a vector of them less the zero point).
template <class Body>
void with_tap_loader(const PoolWindow& window, Body body) {
  const int32_t zero = window.zero_point;
  if (window.element == ir::Element::Int8)
    return body(1, [=](const void* tap) { return load_signed(tap) - zero; });
  if (window.element == ir::Element::UInt8)
    return body(1, [=](const void* tap) { return load_unsigned(tap) - zero; });
  body(4, [](const void* tap) { return load<Floats>(tap); });
}

inline void window_average(const PoolWindow& window, float divisor, float* average) {
  with_tap_loader(window, [&](int64_t element_bytes, auto load_tap) {
    window_average_of(window, divisor, average, element_bytes, load_tap);
  });
}

/// Two taps by two. When enlarging, neighbouring pixels have the same four, which then stay in registers.
template <int N, class LoadVector>
OCTAVO_INLINE void blend_linearly(const uint8_t* const (&lines)[2], int64_t column_step,
                                  const ir::ResampleTap* rows, const ir::ResampleTap* columns, int64_t pixels,
                                  float* sums, int64_t pitch, LoadVector load_vector) {
  const float row_weights[]{rows[0].weight, rows[1].weight};
  for (const ir::ResampleTap* const end = columns + 2 * pixels; columns != end;) {
    const int32_t left = columns[0].source, right = columns[1].source;
    Floats taps[4][N];
    OCTAVO_UNROLL
    for (int i = 0; i < 4 * N; ++i)
      taps[i / N][i % N] = load_vector(lines[i / N / 2] + (i / N % 2 ? right : left) * column_step, i % N);
    do {
      Floats sum[N]{};
      OCTAVO_UNROLL
      for (int tap = 0; tap < 4; ++tap) {
        const auto weight = splat<Floats>(row_weights[tap / 2] * columns[tap % 2].weight);
        OCTAVO_UNROLL
        for (int i = 0; i < N; ++i) sum[i] = fma(taps[tap][i], weight, sum[i]);
      }
      OCTAVO_UNROLL
      for (int i = 0; i < N; ++i) store(sums + i * kLanes, sum[i]);
      sums += pitch, columns += 2;
    } while (columns != end && columns[0].source == left && columns[1].source == right);
  }
}

inline void window_blend(const PoolWindow& window, const ir::ResampleTap* rows,
                         const ir::ResampleTap* columns, int64_t pixels, float* sums, int64_t pitch) {
  with_tap_loader(window, [&](int64_t element_bytes, auto load_tap) {
    const auto load_vector = [&](const uint8_t* tap, int i) __attribute__((always_inline)) {
      return __builtin_convertvector(load_tap(tap + i * kLanes * element_bytes), Floats);
    };
    const auto line = [&](int64_t y, int64_t channel) {
      return static_cast<const uint8_t*>(window.first) + rows[y].source * window.row_step +
             channel * element_bytes;
    };
    if (window.height == 2 && window.width == 2) {
      for (int64_t channel = 0; channel < window.channel_count; channel += 2 * kLanes)
        blend_linearly<2>({line(0, channel), line(1, channel)}, window.column_step, rows, columns, pixels,
                          sums + channel, pitch, load_vector);
      return;
    }
    for (; pixels > 0; --pixels, columns += window.width, sums += pitch) {
      for_each_channel_run(window.channel_count, [&]<int N>(int64_t channel) {
        Floats sum[N]{};
        for (int64_t y = 0; y < window.height; ++y) {
          for (int64_t x = 0; x < window.width; ++x) {
            const uint8_t* tap = line(y, channel) + columns[x].source * window.column_step;
            const auto weight = splat<Floats>(rows[y].weight * columns[x].weight);
            OCTAVO_UNROLL
            for (int i = 0; i < N; ++i) sum[i] = fma(load_vector(tap, i), weight, sum[i]);
          }
        }
        OCTAVO_UNROLL
        for (int i = 0; i < N; ++i) store(sums + channel + i * kLanes, sum[i]);
      });
    }
  });
}

}  // namespace
}  // namespace octavo::cpu
