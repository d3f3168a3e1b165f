#include "arguments.h"
#include "data/datasets/dataset.h"
#include "data/datasets/listing.h"
#include "octavo/predict.h"

// Answers cross as tuples, in the order of the fields of the classes in _prediction.py.

namespace octavo::python {
namespace {

void open_predictor(Predictor* self, nb::handle engine, const nb::dict& arguments) {
  PredictOptions o;
  int task = 0;
  std::string names_file;
  Arguments read(arguments);
  read("task", task)("preprocess", o.preprocess)("batch", o.batch);
  read("class_names", o.class_names)("class_names_file", names_file);
  read("thresholds", o.thresholds.preset)("min_score", o.thresholds.min_score);
  read("nms_iou", o.thresholds.nms_iou)("max_detections", o.thresholds.max_detections);
  o.task = static_cast<Task>(task);
  if (!names_file.empty()) o.class_names = data::read_class_names(names_file);
  new (self) Predictor(engine_from(engine), o);
}

struct GpuPicture {
  DevicePicture picture;
  nb::ndarray<nb::ro> array;
};

// The pictures in a DLPack capsule, and whether it has an axis that counts them. None if it holds no pixels.
nb::object gpu_pictures(nb::handle capsule, uintptr_t stream) {
  nb::ndarray<nb::ro> array;
  if (!nb::try_cast(capsule, array, false) || array.dtype() != nb::dtype<uint8_t>() || array.ndim() < 2 ||
      array.ndim() > 4)
    return nb::none();
  const bool is_batch = array.ndim() == 4;
  const auto counts_channels = [&](size_t axis) {
    return array.shape(axis) == 1 || array.shape(axis) == 3 || array.shape(axis) == 4;
  };
  size_t rows = is_batch ? 1 : 0;
  int64_t channel_stride = 0;
  if (array.ndim() > 2) {
    const size_t channels = counts_channels(rows + 2) ? rows + 2 : rows++;
    if (!counts_channels(channels)) return nb::none();
    if (array.shape(channels) > 1) channel_stride = array.stride(channels);
  }
  nb::list pictures;
  for (int64_t i = 0; i < (is_batch ? array.shape_ptr()[0] : 1); ++i) {
    const DevicePicture picture{static_cast<const uint8_t*>(array.data()) + i * array.stride(0),
                                array.shape_ptr()[rows],
                                array.shape_ptr()[rows + 1],
                                array.stride(rows),
                                array.stride(rows + 1),
                                channel_stride,
                                reinterpret_cast<void*>(stream)};
    pictures.append(GpuPicture{picture, array});
  }
  return nb::make_tuple(pictures, is_batch);
}

// A bytes object is a path. A file's contents come as an array of one axis, which `kept` keeps alive.
AnyPicture picture_from(nb::handle given, Tensor& kept) {
  if (nb::isinstance<nb::bytes>(given)) return string_from(given);
  if (nb::isinstance<GpuPicture>(given)) return nb::cast<const GpuPicture&>(given).picture;
  kept = tensor_from(given);
  return kept.rank() == 1 ? AnyPicture(std::as_const(kept).bytes()) : AnyPicture(kept);
}

nb::tuple object_tuple(const DetectedObject& object) {
  const auto& [x, y, width, height] = object.box;
  nb::object turned = nb::none(), mask = nb::none();
  if (const auto& box = object.oriented_box)
    turned = nb::make_tuple(box->centre_x, box->centre_y, box->width, box->height, box->angle);
  if (object.mask) mask = nb::make_tuple(object.mask->x, object.mask->y, to_python(object.mask->pixels));
  nb::list keypoints;
  for (const DetectedObject::Keypoint& point : object.keypoints)
    keypoints.append(nb::make_tuple(point.x, point.y, point.score));
  return nb::make_tuple(object.class_index, to_python(object.class_name), object.score,
                        nb::make_tuple(x, y, width, height), turned, keypoints, mask);
}

nb::tuple answer_tuple(const Prediction& answer) {
  nb::list objects, classes;
  nb::dict outputs;
  for (const DetectedObject& object : answer.objects) objects.append(object_tuple(object));
  for (const ClassScore& one : answer.classes)
    classes.append(nb::make_tuple(one.index, to_python(one.name), one.probability));
  for (const auto& [name, tensor] : answer.outputs) outputs[to_python(name)] = to_python(tensor);
  return nb::make_tuple(to_python(answer.file), to_python(answer.error), answer.height, answer.width,
                        static_cast<int>(answer.task), objects, classes, to_python(answer.mask), outputs);
}

nb::list predict_all(const Predictor& self, const nb::list& given) {
  std::vector<Tensor> arrays(given.size());
  std::vector<AnyPicture> pictures;
  for (const nb::handle one : given) pictures.push_back(picture_from(one, arrays[pictures.size()]));
  const Scoped interrupt(now_and_then(raise_pending_signal));
  std::vector<Prediction> answers;
  {
    const nb::gil_scoped_release no_gil;
    answers = self.predict_any(pictures);
  }
  nb::list results;
  for (const Prediction& answer : answers) results.append(answer_tuple(answer));
  return results;
}

// None for a path that is itself one picture.
nb::object pictures_in(nb::handle path) {
  const std::string source = string_from(path);
  if (!data::is_folder_or_list(source)) return nb::none();
  nb::list paths;
  for (const std::string& file : data::list_picture_files(source))
    paths.append(nb::bytes(file.data(), file.size()));
  return paths;
}

}  // namespace

void bind_predictor(nb::module_& module) {
  nb::class_<Predictor>(module, "Predictor").def("__init__", open_predictor).def("predict", predict_all);
  nb::class_<GpuPicture>(module, "GpuPicture").doc() = "Pixels that are read where they lie.";
  module.def("gpu_pictures", gpu_pictures);
  module.def("pictures_in", pictures_in);
}

}  // namespace octavo::python
