// Compiled once for each instruction set, which OCTAVO_ROUTINES names. The linker keeps one copy of an inline
// function for the whole program, and it must never be a copy with instructions that the CPU lacks. So all in
// this folder has internal linkage, and calls no inline function from outside unless it is always inlined.

#include "backends/cpu/routines.h"

#include "backends/cpu/simd/attention.h"
#include "backends/cpu/simd/finish.h"
#include "backends/cpu/simd/float_step.h"
#include "backends/cpu/simd/image.h"
#include "backends/cpu/simd/integer_step.h"
#include "backends/cpu/simd/multiply_depthwise.h"
#include "backends/cpu/simd/multiply_dot.h"
#include "backends/cpu/simd/multiply_floats.h"
#include "backends/cpu/simd/pool.h"
#include "backends/cpu/simd/rows.h"
#include "backends/cpu/simd/tile_moves.h"

#if defined(__AVX2__)
#include "backends/cpu/simd/attention_shorts.h"
#include "backends/cpu/simd/winograd.h"
#endif
#if defined(__AVX2__) && !defined(__AVXVNNI__) && !defined(__AVX512VNNI__)
#define OCTAVO_SUMS_IN_RUNS
#include "backends/cpu/simd/multiply_runs.h"
#include "backends/cpu/simd/multiply_widening.h"
#endif
#if defined(__AVX512F__)
#include "backends/cpu/simd/multiply_amx.h"
#endif
#if defined(__ARM_FEATURE_MATMUL_INT8)
#include "backends/cpu/simd/multiply_i8mm.h"
#endif

namespace octavo::cpu {
namespace {

consteval Routines routines_with(Multiplier dense, const Winograd* winograd = nullptr) noexcept {
  return {.dense = dense,
#if defined(OCTAVO_SUMS_IN_RUNS)
          .widening = &kWideningDense,
#endif
          .depthwise = kDepthwise,
          .float_dense = kFloatDense,
          .float_depthwise = kFloatDepthwise,
          .winograd = winograd,
#if defined(__AVX2__)
          .attend_in_shorts = attend_in_shorts,
#endif
          .copy_pixels = copy_pixels,
          .finish = finish,
          .quantize_planes = quantize_planes,
          .window_max = window_max,
          .window_average = window_average,
          .window_blend = window_blend,
          .normalise = normalise,
          .attend = attend,
          .tile_loops = {compute_floats, blend_rows, compute_integers, move_floats, load_bytes, store_bytes,
                         reduce_each_row, reduce_each_column}};
}

}  // namespace

#if defined(OCTAVO_SUMS_IN_RUNS)
constinit const Routines OCTAVO_ROUTINES = routines_with(kRunsDense, &kWinograd);
#elif defined(__AVX2__)
constinit const Routines OCTAVO_ROUTINES =
    routines_with(dot_multiplier<DotTiles<ByteFactors> >(), &kWinograd);
#elif defined(__ARM_FEATURE_MATMUL_INT8)
constinit const Routines OCTAVO_ROUTINES = routines_with(dot_multiplier<SquareTiles>());
#else
constinit const Routines OCTAVO_ROUTINES = routines_with(dot_multiplier<DotTiles<ByteFactors> >());
#endif
#if defined(__AVX512F__)
constinit const Routines kAmx = routines_with(kAmxDense);
#endif

}  // namespace octavo::cpu
