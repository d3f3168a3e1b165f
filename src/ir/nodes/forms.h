#pragma once

#include <variant>

#include "ir/nodes/cum_sum.h"
#include "ir/nodes/roi_align.h"
#include "ir/nodes/scatter.h"
#include "ir/nodes/selection.h"
#include "ir/nodes/top_k.h"
#include "ir/program.h"

namespace octavo::ir {

using NodeForm =
    std::variant<std::monostate, TopKForm, CumSumForm, ScatterForm, RoiAlignForm, CompactForm, SuppressForm>;

/// What a back end needs to know of a node that has a kernel of its own. There is nothing for other
/// operators, for empty data, and for a CumSum whose axis is not constant.
NodeForm node_form(const Program& program, const NodeLayer& layer);

/// Whether it has a form, and every kernel must give the same bytes for that.
bool is_exact(const NodeForm& form);

}  // namespace octavo::ir
