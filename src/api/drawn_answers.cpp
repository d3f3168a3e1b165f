#include "api/drawn_answers.h"

#include <algorithm>
#include <filesystem>

#include "api/model_settings.h"
#include "base/error.h"
#include "data/datasets/listing.h"
#include "data/preprocess/resize.h"
#include "engine/engine_file.h"
#include "quantize/metadata.h"
#include "tasks/drawing.h"
#include "tasks/suppression.h"

namespace octavo::api {
namespace {

// With these limits the pictures add about 4 MB to a page.
constexpr size_t kMostDrawn = 4;
constexpr int64_t kLongestDrawnSide = 560;

// From all over the list, whose first pictures are often alike.
std::vector<std::string> pictures_to_draw(const std::string& path) {
  std::error_code absent;
  if (!std::filesystem::exists(path, absent) || !data::is_folder_or_list(path))
    fail_input("the samples are not a folder or a list of image files");
  const std::vector<std::string> files = data::list_picture_files(path);
  std::vector<std::string> chosen(std::min(files.size(), kMostDrawn));
  for (size_t i = 0; i < chosen.size(); ++i) chosen[i] = files[i * files.size() / chosen.size()];
  return chosen;
}

std::string drawn_png(const Prediction& answer) {
  if (!answer.error.empty()) fail_input("{}", answer.error);
  if (answer.task != Task::Boxes && answer.task != Task::Mask)
    fail_input("the model's outputs are neither boxes nor a mask");
  const data::Image drawn = tasks::draw_answer(data::read_image(answer.file), answer, tasks::kShownScore);
  const int64_t longest = std::max(drawn.height(), drawn.width());
  if (longest <= kLongestDrawnSide) return data::encode_png(drawn);
  const auto shrunk = [&](int64_t side) { return std::max<int64_t>(1, side * kLongestDrawnSide / longest); };
  return data::encode_png(
      data::resize(drawn, shrunk(drawn.height()), shrunk(drawn.width()), data::Filter::Bilinear));
}

}  // namespace

std::vector<DrawnAnswers> draw_answers(const ComparedSide& baseline, const ComparedSide& subject,
                                       const DataOptions& data, const DeviceOptions& device) {
  if (subject.device.empty()) fail_input("{} is not a model", subject.file);
  const std::vector<std::string> files = pictures_to_draw(data.path);
  const auto open = [&](const ComparedSide& side) {
    return engine::open_engine(side.file, engine::open_device({side.device_name, device.float_type}));
  };
  const auto first = open(baseline), second = open(subject);
  // A float model seldom has its preprocessing stored in it.
  const auto steps = quantization::preprocess_for(data.preprocess, {&second->graph(), &first->graph()});

  std::vector<DrawnAnswers> drawn(files.size());
  for (size_t i = 0; i < files.size(); ++i) drawn[i].name = std::filesystem::path(files[i]).filename();
  for (const auto& [model, png] :
       {std::pair(first, &DrawnAnswers::baseline_png), std::pair(second, &DrawnAnswers::subject_png)}) {
    predictor_for(model, {.preprocess = steps ? steps->to_string() : ""})
        ->run({std::ssize(files), [&](int64_t index) { return files[index]; }},
              [&](int64_t index, const Prediction& answer) {
                drawn[index].*png = drawn_png(answer);
                return [] {};
              });
  }
  return drawn;
}

}  // namespace octavo::api
