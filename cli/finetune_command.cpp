#include <csignal>

#include "cli/command.h"

namespace octavo::cli {
namespace {

volatile std::sig_atomic_t stop_requested = 0;

// The first signal ends the run at its next step, with a checkpoint. A second one ends it at once.
void request_stop(int signal) {
  stop_requested = 1;
  std::signal(signal, SIG_DFL);
}

}  // namespace

Command finetune_command() {
  struct Arguments : FinetuneOptions {
    std::optional<double> given_momentum, given_clip;
  };
  const auto options = std::make_shared<Arguments>();
  Command command{
      "finetune",
      "Train an INT8 model's weights, by default towards the float model's outputs",
      {{"FLOAT", "", "The float ONNX file", &options->float_model, true},
       {"INT8", "", "A Q/DQ file that was made from it", &options->model, true},
       {"-o,--output", "OUT.onnx", "The Q/DQ file to write", &options->output, true},
       {"--labels", "L", "Class labels, or a folder of target images", &options->labels},
       {"--val", "PATH", "Samples for the verdict", &options->validation},
       {"--val-labels", "L", "Their labels, if --labels does not hold them", &options->validation_labels},
       {"--loss", "NAME", "distill, cross-entropy or regression (default: by --labels)", &options->loss},
       list_option("--outputs", "TENSOR,...", "Take the loss at these tensors", options->outputs),
       {"--epochs", "N", "Passes over the samples (default: 10)", &options->epochs},
       {"--optimizer", "adam|sgd", "Adam is the default", &options->optimizer},
       {"--lr", "X", "The peak rate, relative to each filter's size (default: measured)",
        &options->learning_rate},
       {"--momentum", "X", "Of SGD, or Adam's first beta (default: 0.9)", &options->given_momentum},
       {"--schedule", "NAME", "cosine (the default), step or constant", &options->schedule},
       {"--clip", "X", "The largest norm of the gradient; 0 for none (default: 1)", &options->given_clip},
       {"--accumulate", "N", "Batches for one update", &options->accumulate},
       {"--learn-scales", "", "Train the activations' scales too (default: if under 20 dB)",
        &options->learn_scales},
       {"--keep-scales", "", "Leave them as they are", &options->keep_scales},
       list_option("--augment", "A,...", "crop, flip or none (default: both, unless there are class labels)",
                   options->augment),
       {"--checkpoint", "F", "Where progress is saved (default: OUT.onnx.checkpoint)", &options->checkpoint},
       {"--resume", "", "Go on from the checkpoint, if there is one", &options->resume}},
      [options](const DeviceOptions& device) {
        options->device = device;
        options->momentum = options->given_momentum.value_or(options->momentum);
        options->clip = options->given_clip.value_or(options->clip);
        options->on_step = [](const FinetuneProgress&) { return stop_requested == 0; };
        for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, request_stop);
        const FinetuneResult result = finetune(*options);
        return outcome_of(result, result.passed());
      }};
  add_data_options(command, options->data, true);
  return command;
}

}  // namespace octavo::cli
