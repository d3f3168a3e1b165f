#pragma once

#include <algorithm>
#include <memory>

#include "base/parallel.h"
#include "ir/nodes/elements.h"
#include "runtime/backend.h"

namespace octavo::cpu {

/// Calls body(item, worker) for each item in [0, count), in tasks of a few microseconds. An item touches
/// about `elements` elements.
template <class Body>
void share_items(int64_t count, int64_t elements, const Body& body, int workers = kMostThreads) {
  constexpr int64_t kTaskElements = 8192;
  const int64_t each = ceil_div(kTaskElements, std::max<int64_t>(elements, 1));
  parallel_for(
      ceil_div(count, each),
      [&](int64_t task, int worker) {
        const int64_t end = std::min(count, (task + 1) * each);
        for (int64_t item = task * each; item < end; ++item) body(item, worker);
      },
      workers);
}

/// Makes KernelOf<float> or KernelOf<int64_t>, as the form's type asks.
template <template <class> class KernelOf, class Form>
std::unique_ptr<runtime::Kernel> make_in_wide_type(const ir::NodeLayer& layer, const Form& form) {
  if (form.type == ir::Stored::Float32) return std::make_unique<KernelOf<float>>(layer, form);
  return std::make_unique<KernelOf<int64_t>>(layer, form);
}

}  // namespace octavo::cpu
