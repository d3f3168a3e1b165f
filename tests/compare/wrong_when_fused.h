#pragma once

#include <memory>
#include <string>

#include "runtime/backend.h"

namespace octavo::test {

/// A host back end like `sound`, except that it runs the layer of `node` and the next one as one kernel,
/// which leaves the last row of each tile of four at zero. Where the first layer's result is needed in
/// memory, as it is once someone marks it as an output, the two stay apart and are right.
std::shared_ptr<const runtime::Backend> wrong_when_fused(std::shared_ptr<const runtime::Backend> sound,
                                                         std::string node);

}  // namespace octavo::test
