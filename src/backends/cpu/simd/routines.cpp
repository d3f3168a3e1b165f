// Compiled once for each instruction set, which OCTAVO_ROUTINES names. The linker keeps one copy of an inline
// function for the whole program, and it must never be a copy with instructions that the CPU lacks. So all in
// this folder has internal linkage, and calls no inline function from outside unless it is always inlined.

#include "backends/cpu/routines.h"

#include "backends/cpu/simd/finish.h"
#include "backends/cpu/simd/pool.h"

namespace octavo::cpu {

constinit const Routines OCTAVO_ROUTINES{
    .finish = finish,
    .window_max = window_max,
    .window_average = window_average,
};

}  // namespace octavo::cpu
