#include <algorithm>

#include "backends/cpu/training/kernels.h"

namespace octavo::cpu {
namespace {

using namespace ir;
using namespace runtime;

struct PrimitiveKernel {
  std::string_view op;
  const char* name;
  NodeKernelMaker* make;
  bool (*fits)(const Program&, const NodeLayer&) = nullptr;
};

bool crops_nothing(const Program& /*program*/, const NodeLayer& layer) {
  return !ops::Convolution::of(layer.node).crops();
}

constexpr std::array kPrimitiveKernels{
    PrimitiveKernel{ops::Pooling::kOp, "pool", make_pooling},
    PrimitiveKernel{ops::Pooling::kGradientOp, "unpool", make_unpooling},
    PrimitiveKernel{ops::Convolution::kOp, "onednn", make_convolution, crops_nothing},
    PrimitiveKernel{ops::BatchProduct::kOp, "product", make_batch_product, suits_batch_product},
};

}  // namespace

std::vector<Tactic> training_tactics(const Routines& routines, const Program& program,
                                     const NodeLayer& layer) {
  const auto found = std::ranges::find(kPrimitiveKernels, layer.node.op, &PrimitiveKernel::op);
  if (found == kPrimitiveKernels.end() || (found->fits && !found->fits(program, layer))) return {};
  return {{found->name, [&routines, &program, &layer, make = found->make](WeightCache& cache) {
             return make({routines, program, cache}, layer);
           }}};
}

}  // namespace octavo::cpu
