#include "backends/cpu/region/finish_rows.h"

#include <algorithm>

#include "base/parallel.h"

namespace octavo::cpu {

using ir::Element;

int64_t byte_width(Element element) { return element == Element::Float32 ? sizeof(float) : 1; }

void finish_rows(const Routines& routines, const ir::EpilogueArgs& epilogue, const ir::OperandArgs& sums,
                 int64_t rows, int64_t channels) {
  // Small enough to stay in L1 while its channel groups are visited one after another, and with enough rows
  // to pay for setting each one up.
  constexpr int64_t kTaskElements = 8192, kLeastRows = 16;
  if (channels == 0) return;
  const int64_t task_rows = std::max<int64_t>(kTaskElements / channels, kLeastRows);
  parallel_for(ceil_div(rows, task_rows), [&](int64_t task) {
    const int64_t first = task * task_rows;
    routines.finish(epilogue, {.sums = static_cast<const std::byte*>(sums.data) +
                                       first * sums.pitch * byte_width(sums.element),
                               .pitch = sums.pitch,
                               .element = sums.element,
                               .zero_point = sums.zero_point,
                               .first_row = first,
                               .row_count = std::min(task_rows, rows - first),
                               .channel_count = channels});
  });
}

}  // namespace octavo::cpu
