#pragma once

// The operators that sort, scan, scatter, sample or select, which no region can express.

#include "ir/nodes/forms.h"
#include "runtime/backend.h"

namespace octavo::cpu {

/// Empty for any other operator.
std::vector<runtime::Tactic> node_tactics(const ir::Program& program, const ir::NodeLayer& layer);

std::unique_ptr<runtime::Kernel> make_node_kernel(const ir::NodeLayer& layer, const ir::TopKForm& form);
std::unique_ptr<runtime::Kernel> make_node_kernel(const ir::NodeLayer& layer, const ir::CumSumForm& form);
std::unique_ptr<runtime::Kernel> make_node_kernel(const ir::NodeLayer& layer, const ir::ScatterForm& form);
std::unique_ptr<runtime::Kernel> make_node_kernel(const ir::NodeLayer& layer, const ir::RoiAlignForm& form);
std::unique_ptr<runtime::Kernel> make_node_kernel(const ir::NodeLayer& layer, const ir::CompactForm& form);
std::unique_ptr<runtime::Kernel> make_node_kernel(const ir::NodeLayer& layer, const ir::SuppressForm& form);

}  // namespace octavo::cpu
