#include "api/run_pictures.h"

#include <algorithm>

#include "api/answer_files.h"
#include "api/model_settings.h"
#include "base/error.h"
#include "base/log.h"
#include "base/stopwatch.h"
#include "data/datasets/listing.h"

namespace octavo::api {
namespace {

Task task_of_format(const std::string& format) {
  constexpr std::array<std::pair<std::string_view, Task>, 8> kFormats{{{"auto", Task::Auto},
                                                                       {"npy", Task::Outputs},
                                                                       {"png", Task::Outputs},
                                                                       {"classes", Task::Classes},
                                                                       {"embeddings", Task::Classes},
                                                                       {"masks", Task::Mask},
                                                                       {"boxes", Task::Boxes},
                                                                       {"coco", Task::Boxes}}};
  for (const auto& [name, task] : kFormats) {
    if (name == format) return task;
  }
  fail_input("'{}' is not a format; use npy or png, or classes, embeddings, masks, boxes or coco", format);
}

bool sets_thresholds(const Thresholds& given) {
  return given.preset != Thresholds().preset || given.min_score || given.nms_iou || given.max_detections;
}

// What a summary shows of an answer.
Prediction gist_of(Prediction answer, double min_score) {
  answer.outputs.clear();
  std::erase_if(answer.objects, [&](const DetectedObject& object) { return object.score <= min_score; });
  return answer;
}

}  // namespace

void check_format(const RunOptions& options) {
  const Task task = task_of_format(options.format);
  if ((options.format == "coco") == options.labels.empty())
    fail_input(
        "--format coco and --labels go together: COCO's JSON file gives the ids of the images and the "
        "categories");
  if (sets_thresholds(options.thresholds) && task != Task::Boxes && task != Task::Auto)
    fail_input("thresholds are for detections, and do not apply to --format {}", options.format);
  if (options.draw && task == Task::Outputs)
    fail_input("--draw needs boxes, masks or classes, not --format {}", options.format);
  if (options.output_folder.empty() && (options.draw || options.format == "coco"))
    fail_input("{} needs a folder to write into; give -o DIR", options.draw ? "--draw" : "--format coco");
}

bool answers_each_picture(const RunOptions& options, std::span<const std::string> paths) {
  const Task task = task_of_format(options.format);
  return (task != Task::Auto && task != Task::Outputs) || options.draw ||
         sets_thresholds(options.thresholds) || std::ranges::any_of(paths, data::is_folder_or_list);
}

PictureSummary run_pictures(const RunOptions& options, std::span<const std::string> sources,
                            const std::shared_ptr<engine::Engine>& engine,
                            const FileTransaction& transaction) {
  const Stopwatch clock;
  const PictureList pictures(sources, options.output_folder);
  const auto predictor = predictor_for(
      engine,
      {task_of_format(options.format), options.preprocess,
       options.class_names.empty() ? std::vector<std::string>() : data::read_class_names(options.class_names),
       options.thresholds, options.batch});
  std::optional<AnswerFiles> files;
  if (!options.output_folder.empty())
    files.emplace(options, pictures, *predictor, engine->graph().outputs, transaction);

  PictureSummary summary{.count = std::ssize(pictures.paths())};
  const auto tally = [&](Prediction answer) {
    constexpr size_t kMostShown = 5;
    if (!answer.error.empty()) {
      if (summary.count > 1) log_warning("{}", answer.error);
      summary.failed.push_back(std::move(answer));
    } else if (summary.first.size() < kMostShown) {
      summary.first.push_back(
          gist_of(std::move(answer), options.thresholds.min_score.value_or(tasks::kShownScore)));
      if (options.format == "embeddings") summary.first.back().classes.clear();
    }
  };
  predictor->run({summary.count, [&](int64_t index) { return pictures.paths()[index]; }},
                 [&](int64_t index, Prediction answer) {
                   AnswerFiles::Entries entries =
                       files ? files->write_own(index, answer) : AnswerFiles::Entries();
                   // Masks are large, and are written by now.
                   answer.mask = {};
                   for (DetectedObject& object : answer.objects) object.mask.reset();
                   return [&, index, answer = std::move(answer), entries = std::move(entries)]() mutable {
                     if (files) files->append(index, answer, entries);
                     tally(std::move(answer));
                   };
                 });
  if (summary.first.empty())
    fail_input("{}{}", summary.count > 1 ? "no picture has an answer. " : "", summary.failed[0].error);
  if (files) summary.files = files->commit();
  summary.seconds = clock.seconds();
  return summary;
}

}  // namespace octavo::api
