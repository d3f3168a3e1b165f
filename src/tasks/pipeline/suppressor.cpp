#include "tasks/pipeline/suppressor.h"

#include <algorithm>

#include "tasks/pipeline/gatherer.h"
#include "tasks/yolo_rows.h"

namespace octavo::tasks {

bool Suppressor::enqueue(const DetectionLayout& layout, const DetectionFilter& filter,
                         std::span<const Port> outputs, int64_t pictures, const data::Frame& frame) {
  const ir::Program& program = executor_.plan().program;
  const auto has_row_for_each = [&](ir::ValueId id) {
    return pictures == 1 || (!program[id].shape.empty() && program[id].shape[0] == pictures);
  };
  if (!layout.candidates || executor_.plan().tail || !std::ranges::all_of(program.outputs, has_row_for_each))
    return false;
  const auto output_at = [&](size_t position) {
    return *std::ranges::find(program.outputs, outputs[position].name,
                              [&](ir::ValueId id) { return program[id].name; });
  };
  const ir::ValueId id = output_at(layout.outputs[0]);
  const Shape& shape = program[id].shape;
  const DType type = program[id].type;
  if ((type != DType::Float32 && type != DType::Float16) ||
      (shape.size() == 3 ? shape[0] != pictures : shape.size() != 2 || pictures != 1))
    return false;
  const int64_t rows = shape.end()[layout.by_column ? -1 : -2],
                width = shape.end()[layout.by_column ? -2 : -1];
  const std::optional<runtime::CandidateLayout> sized =
      fit_candidates(*layout.candidates, rows, width, frame);
  if (!sized || rows == 0 || rows * sized->classes > runtime::Suppression::kMostCandidates) return false;

  job_ = {.layout = *sized,
          .pictures = pictures,
          .output = executor_.address(id),
          .holds_halves = type == DType::Float16,
          .min_score = filter.least_candidate_score(sized->is_oriented),
          .nms_iou = filter.nms_iou,
          .is_multi_label = filter.is_multi_label};
  job_.max_candidates = static_cast<int64_t>(std::min<size_t>(filter.max_candidates, job_.candidates()));
  job_.max_detections = static_cast<int64_t>(std::min<size_t>(filter.max_detections, job_.max_candidates));
  // Room for all that might be kept would be more to copy than the output itself.
  if (job_.max_detections > rows && job_.max_detections * job_.kept_width() > rows * width) return false;
  prototypes_.reset();
  if (layout.extras.kind == RowExtras::Kind::Mask) prototypes_ = output_at(layout.extras.prototypes);

  const size_t bytes = pictures * job_.max_detections * job_.kept_width() * sizeof(float);
  make_room(kept_, bytes, stager_.backend);
  make_room(workspace_, stager_.device.workspace_bytes(job_), stager_.backend);
  job_.kept = kept_.data<float>();
  stager_.device.suppress(executor_.stream(), job_, workspace_.data());
  kept_on_host_ = stager_.pool.take(bytes);
  executor_.stream().download({kept_on_host_.data(), bytes}, kept_.data());
  return true;
}

std::vector<KeptRows> Suppressor::collect(int64_t count) {
  Tensor prototypes;
  if (prototypes_) {
    const ir::Value& value = executor_.plan().program[*prototypes_];
    prototypes = Tensor(value.type, value.shape);
    executor_.download(*prototypes_, prototypes.bytes());
  }
  executor_.stream().synchronize();
  const int64_t most = job_.max_detections, width = job_.kept_width();
  std::vector<KeptRows> pictures;
  for (int64_t i = 0; i < count; ++i) {
    float* rows = kept_on_host_.data<float>() + i * most * width;
    int64_t kept = 0;
    while (kept < most && rows[kept * width + runtime::Suppression::kScore] > 0) ++kept;
    pictures.push_back({job_.layout, Tensor::wrap(DType::Float32, {kept, width}, rows).clone(),
                        prototypes && job_.pictures > 1 ? prototypes.slice(i, i + 1) : prototypes});
  }
  return pictures;
}

}  // namespace octavo::tasks
