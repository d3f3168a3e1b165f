#pragma once

#include "backends/cpu/kernels.h"
#include "ops/training/primitives.h"

namespace octavo::cpu {

/// The ways to run a training primitive; none for any other node.
std::vector<runtime::Tactic> training_tactics(const Routines& routines, const ir::Program& program,
                                              const ir::NodeLayer& layer);

NodeKernelMaker make_pooling;
NodeKernelMaker make_unpooling;
NodeKernelMaker make_convolution;
bool suits_batch_product(const ir::Program& program, const ir::NodeLayer& layer);
NodeKernelMaker make_batch_product;

}  // namespace octavo::cpu
