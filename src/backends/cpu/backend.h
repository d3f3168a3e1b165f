#pragma once

#include <memory>

#include <string_view>

#include "runtime/backend.h"

namespace octavo::cpu {

/// With the instruction set that OCTAVO_CPU_ISA names, or else the best that this CPU has.
std::shared_ptr<const runtime::Backend> open_backend();

/// `instruction_set` is amx, avx512_vnni, avx_vnni, avx2, arm_i8mm, arm_dot, portable, vnni (the best without
/// AMX) or auto. Refuses one that this CPU lacks.
std::shared_ptr<const runtime::Backend> open_backend(std::string_view instruction_set);

}  // namespace octavo::cpu
