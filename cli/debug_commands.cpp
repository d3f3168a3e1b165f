#include <malloc.h>

#include "cli/command.h"

namespace octavo::cli {

Command bench_command() {
  const auto options = std::make_shared<BenchOptions>();
  return {"bench",
          "Time a model",
          {model_option(options->model),
           shapes_option("--shapes", kShapesHelp, options->shapes),
           {"--vary", "", "Give each call another shape from the engine's range", &options->vary},
           {"--profile", "", "Also time each kernel, beside the device's limits", &options->profile},
           {"--reference", "FLOAT.onnx", "A model to time beside it", &options->reference},
           {"--warmup", "N", "Calls before the measurement (default: 0.3 s of them)", &options->warmup},
           {"--iterations", "N", "Calls to measure (default: 1 s of them, and at least 10)",
            &options->iterations},
           {"--streams", "N", "Contexts that run at once", &options->streams}},
          [options](const DeviceOptions& device) {
            options->device = device;
            return reported_outcome_of(*options, bench(*options));
          },
          true};
}

Command compare_command() {
  const auto options = std::make_shared<CompareOptions>();
  Command command{
      "compare",
      "Find the layer where two models, or two devices, part",
      {{"A", "", "An ONNX file or an engine, usually the float one", &options->model, true},
       {"B", "", "Another, or an .npz of tensors by ONNX name; without it, give --device DA,DB",
        &options->other},
       {"--atol", "X", "Fail if an output differs by more than atol + rtol * |baseline|", &options->atol},
       {"--rtol", "X", "See --atol; either alone makes the other 0", &options->rtol},
       {"--save-outputs", "F.npz", "Keep the tensors of both sides", &options->save_outputs},
       {"--extract", "DIR", "Write the worst layer as a small ONNX file, with its input", &options->extract}},
      [options](const DeviceOptions& device) {
        options->device = device;
#ifdef M_MMAP_THRESHOLD
        // Tensors of every size come and go, and a heap that held them all would creep up with the samples.
        mallopt(M_MMAP_THRESHOLD, 256 << 10);
#endif
        const Comparison result = compare(*options);
        return reported_outcome_of(*options, result, result.passed);
      },
      true,
      &options->extract};
  command.report_pictures = &options->report_pictures;
  add_data_options(command, options->data, true);
  return command;
}

Command inspect_command() {
  const auto options = std::make_shared<InspectOptions>();
  const auto strict = std::make_shared<bool>();
  return {"inspect",
          "List the fused layers, say why any runs in float, and check TensorRT's rules",
          {{"MODEL", "", "An ONNX file or an engine", &options->model},
           shapes_option("--shapes", kShapesHelp, options->shapes),
           {"--target", "T", "As for quantize. By default the one that the file records, or else tensorrt",
            &options->target},
           planned_for_option(options->planned_for),
           {"--strict", "", "Fail if the target would reject the file", strict.get()},
           {"--trt-layers", "F.json", "In place of MODEL, what trtexec --exportLayerInfo wrote",
            &options->trt_layers},
           {"--trt-profile", "F.json", "With it, what trtexec --exportProfile wrote", &options->trt_profile}},
          [options, strict](const DeviceOptions& device) {
            options->device = device;
            const Inspection result = inspect(*options);
            return reported_outcome_of(*options, result, !*strict || result.accepted());
          },
          true};
}

}  // namespace octavo::cli
