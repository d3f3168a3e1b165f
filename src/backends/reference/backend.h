#pragma once

#include <memory>

#include "runtime/backend.h"

namespace octavo::reference {

/// Plain loops for every layer: the specification that the other back ends are tested against.
std::shared_ptr<const runtime::Backend> open_backend();

}  // namespace octavo::reference
