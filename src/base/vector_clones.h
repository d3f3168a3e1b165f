#pragma once

/// Compiles a function of plain loops for each width of x86 vector, and lets the loader choose. The build
/// neither fuses nor reorders arithmetic, so all of them give the same bits.
#ifdef __x86_64__
#define OCTAVO_VECTOR_CLONES __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define OCTAVO_VECTOR_CLONES
#endif
