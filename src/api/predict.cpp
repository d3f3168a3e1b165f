#include "octavo/predict.h"

#include "api/model_settings.h"
#include "base/error.h"
#include "data/datasets/listing.h"
#include "octavo/engine.h"

namespace octavo {
namespace {

void answer_each(tasks::Predictor& predictor, const data::PictureSource& pictures,
                 const std::function<void(Prediction)>& take) {
  predictor.run(pictures, [&](int64_t /*index*/, Prediction answer) {
    return [&take, answer = std::move(answer)]() mutable { take(std::move(answer)); };
  });
}

}  // namespace

std::vector<Picture> list_pictures(const std::string& folder_or_list) {
  std::vector<std::string> files = data::list_picture_files(folder_or_list);
  return {std::move_iterator(files.begin()), std::move_iterator(files.end())};
}

Predictor::Predictor(const Engine& engine, const PredictOptions& options)
    : predictor_(api::predictor_for(engine.engine_, options)) {}

Prediction Predictor::predict(const Picture& picture) const {
  Prediction answer = std::move(predict(std::span(&picture, 1))[0]);
  if (!answer.error.empty()) fail_input("{}", answer.error);
  return answer;
}

std::vector<Prediction> Predictor::predict(std::span<const Picture> pictures) const {
  std::vector<Prediction> answers;
  answers.reserve(pictures.size());
  predict(pictures, [&](Prediction answer) { answers.push_back(std::move(answer)); });
  return answers;
}

void Predictor::predict(std::span<const Picture> pictures,
                        const std::function<void(Prediction)>& take) const {
  const auto at = [&](int64_t index) {
    return std::visit([](const auto& picture) { return AnyPicture(picture); }, pictures[index]);
  };
  answer_each(*predictor_, {std::ssize(pictures), at}, take);
}

std::vector<Prediction> Predictor::predict_any(std::span<const AnyPicture> pictures) const {
  std::vector<Prediction> answers;
  answer_each(*predictor_, {std::ssize(pictures), [&](int64_t index) { return pictures[index]; }},
              [&](Prediction answer) { answers.push_back(std::move(answer)); });
  return answers;
}

}  // namespace octavo
