#include "api/answer_files.h"

#include <algorithm>
#include <filesystem>

#include "api/answer_json.h"
#include "api/output_files.h"
#include "base/error.h"
#include "data/arrays/npy.h"
#include "data/codecs/codecs.h"
#include "tasks/classes.h"
#include "tasks/drawing.h"

namespace octavo::api {
namespace {

constexpr const char *kPictureList = "pictures.json", *kDrawnFolder = "drawn", *kMaskFolder = "masks";

// As `eval` reads masks, with 255 for no class. More classes than that need an array.
void write_class_mask(const std::string& stem, const Tensor& mask) {
  constexpr int32_t kNoClass = 255;
  const auto classes = mask.values<int32_t>();
  if (std::ranges::max(classes) >= kNoClass) return data::write_npy(stem + ".npy", mask);
  data::Image image(mask.dim(0), mask.dim(1), 1);
  std::ranges::transform(classes, image.pixels.values<uint8_t>().begin(),
                         [](int32_t one) { return one < 0 ? kNoClass : one; });
  data::write_png(stem + ".png", image);
}

}  // namespace

AnswerFiles::AnswerFiles(const RunOptions& options, const PictureList& pictures,
                         const tasks::Predictor& predictor, std::span<const Port> outputs,
                         const FileTransaction& transaction)
    : options_(options), pictures_(pictures), predictor_(predictor), picture_list_(path_of(kPictureList)) {
  if (format_is({"coco"})) labels_ = data::read_coco_labels(options.labels, pictures.paths());
  OutputFileNames names{{"", ".", "..", kPictureList, kDrawnFolder}};
  for (const Port& port : outputs) {
    const std::string& name = file_names_[port.name] = names.add(port.name);
    if (format_is({"auto", "npy", "png"})) check_subfolder(name, {".npy", ".png"}, transaction);
  }
  if (format_is({"auto", "masks"})) check_subfolder(kMaskFolder, {".npy", ".png"}, transaction);
  if (options.draw) check_subfolder(kDrawnFolder, {".jpg"}, transaction);
  transaction.expect_free(path_of(kPictureList));
}

bool AnswerFiles::format_is(std::initializer_list<std::string_view> formats) const {
  return std::ranges::count(formats, options_.format) > 0;
}

std::string AnswerFiles::path_of(const std::string& name) const {
  return std::filesystem::path(options_.output_folder) / name;
}

std::string AnswerFiles::place_in(const std::string& subfolder, int64_t index) const {
  const std::filesystem::path place = path_of(subfolder + "/" + pictures_.stem(index));
  make_folder(place.parent_path());
  return place;
}

void AnswerFiles::check_subfolder(const std::string& subfolder, std::initializer_list<const char*> extensions,
                                  const FileTransaction& transaction) const {
  if (std::error_code absent; !std::filesystem::exists(path_of(subfolder), absent)) return;
  for (int64_t i = 0; i < std::ssize(pictures_.paths()); ++i) {
    for (const char* extension : extensions)
      transaction.expect_free(path_of(subfolder + "/" + pictures_.stem(i) + extension));
  }
}

AnswerFiles::Entries AnswerFiles::write_own(int64_t index, const Prediction& answer) const {
  const std::string file_name = pictures_.name(index);
  Entries entries{picture_entry(file_name, answer, !format_is({"embeddings"}))};
  if (!answer.error.empty()) return entries;
  outside_transaction([&] {
    if (options_.draw && answer.task == Task::Outputs)
      fail_input("--draw needs boxes, masks or classes, and the model gives none");
    if (options_.draw) {
      const data::Image drawn = tasks::draw_answer(
          data::read_image(answer.file), answer, options_.thresholds.min_score.value_or(tasks::kShownScore));
      write_file(place_in(kDrawnFolder, index) + ".jpg", data::encode_jpeg(drawn));
    }
    if (answer.task == Task::Mask) write_class_mask(place_in(kMaskFolder, index), answer.mask);
    if (answer.task != Task::Outputs) return;
    if (format_is({"png"})) expect_a_picture_among(answer.outputs);
    for (const auto& [name, tensor] : answer.outputs)
      write_output(place_in(file_names_.at(name), index), tensor, format_is({"png"}));
  });
  entries.detections = format_is({"coco"}) ? coco_entries(answer, predictor_.reader().detections(),
                                                          labels_.images[index], labels_.categories)
                                           : detection_entries(file_name, answer);
  return entries;
}

void AnswerFiles::begin(const Prediction& first) {
  const auto note = [&](const std::string& name) -> const std::string& {
    return written_.emplace_back(path_of(name));
  };
  if (first.task == Task::Boxes)
    detection_list_.emplace(note(format_is({"coco"}) ? "coco_results.json" : "detections.json"));
  if (first.task == Task::Mask) note(std::string(kMaskFolder) + "/");
  for (const auto& [name, tensor] : first.outputs) {
    if (first.task == Task::Outputs) {
      note(file_names_.at(name) + "/");
    } else if (!format_is({"classes"}) && tasks::class_count(tensor) > 0) {
      matrices_.try_emplace(name, note(file_names_.at(name) + ".npy"), std::ssize(pictures_.paths()),
                            tensor.size());
    }
  }
  if (options_.draw) note(std::string(kDrawnFolder) + "/");
  note(kPictureList);
}

void AnswerFiles::append(int64_t index, const Prediction& answer, const Entries& entries) {
  picture_list_.add({&entries.picture, 1});
  if (!answer.error.empty()) return;
  if (written_.empty()) begin(answer);
  if (detection_list_) detection_list_->add(entries.detections);
  for (auto& matrix : matrices_)
    with_context(answer.file, [&] { matrix.second.write_row(index, answer.outputs.at(matrix.first)); });
}

std::vector<std::string> AnswerFiles::commit() {
  picture_list_.commit();
  if (detection_list_) detection_list_->commit();
  for (auto& [name, matrix] : matrices_) matrix.commit();
  return written_;
}

}  // namespace octavo::api
