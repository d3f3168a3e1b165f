#pragma once

#include "runtime/executor.h"
#include "tasks/objects.h"
#include "tasks/pipeline/stager.h"

namespace octavo::tasks {

/// Decodes and suppresses a YOLO's candidates where they lie on the device, so that only those that are kept
/// come to the host.
class Suppressor {
 public:
  Suppressor(Stager& stager, runtime::Executor& executor) : stager_(stager), executor_(executor) {}

  /// Follows the executor's plan, which has been enqueued for `pictures` that have this frame's extents.
  /// `outputs` are the model's. False if the host should do the work.
  bool enqueue(const DetectionLayout& layout, const DetectionFilter& filter, std::span<const Port> outputs,
               int64_t pictures, const data::Frame& frame);
  /// Waits, and gives the rows of the first `count` pictures.
  std::vector<KeptRows> collect(int64_t count);

 private:
  Stager& stager_;
  runtime::Executor& executor_;
  runtime::Suppression job_;
  std::optional<ir::ValueId> prototypes_;
  runtime::Buffer workspace_, kept_, kept_on_host_;
};

}  // namespace octavo::tasks
