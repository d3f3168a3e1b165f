#pragma once

#include "runtime/backend.h"

namespace octavo::reference {

std::unique_ptr<runtime::Kernel> make_kernel(const runtime::Program& program, const runtime::ConvLayer& layer,
                                             runtime::WeightCache& cache);
std::unique_ptr<runtime::Kernel> make_kernel(const runtime::Program& program, const runtime::PoolLayer& layer,
                                             runtime::WeightCache& cache);
std::unique_ptr<runtime::Kernel> make_kernel(const runtime::Program& program,
                                             const runtime::PointwiseLayer& layer,
                                             runtime::WeightCache& cache);
std::unique_ptr<runtime::Kernel> make_kernel(const runtime::Program& program, const runtime::NodeLayer& layer,
                                             runtime::WeightCache& cache);
std::unique_ptr<runtime::Kernel> make_kernel(const runtime::Program& program, const runtime::NormLayer& layer,
                                             runtime::WeightCache& cache);
std::unique_ptr<runtime::Kernel> make_kernel(const runtime::Program& program,
                                             const runtime::AttentionLayer& layer,
                                             runtime::WeightCache& cache);
std::unique_ptr<runtime::Kernel> make_kernel(const runtime::Program& program, const runtime::CopyLayer& layer,
                                             runtime::WeightCache& cache);
std::unique_ptr<runtime::Kernel> make_kernel(const runtime::Program& program,
                                             const runtime::ResampleLayer& layer,
                                             runtime::WeightCache& cache);

}  // namespace octavo::reference
