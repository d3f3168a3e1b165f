#include "cli/command.h"

#include "base/error.h"
#include "base/text.h"

namespace octavo::cli {

Option model_option(std::string& model) { return {"MODEL", "", "An ONNX file or an engine", &model, true}; }

Option preprocess_option(std::string& preprocess) {
  return {
      "--preprocess", "P",
      "For images: imagenet, a timm or Hugging Face config, or steps such as resize=256,crop=224,scale=1/255",
      &preprocess};
}

Option planned_for_option(std::string& name) {
  return {"--for", "NAME",
          "Plan and price for cpu, or for a GPU that need not be here: t4, rtx2080ti, a100, a10, a6000, "
          "orin, l4, rtx4090, h100, b200 or rtx5090",
          [&name](const std::string& text) {
            // An unset variable in a script would otherwise price for this machine, unnoticed.
            if (text.empty()) fail_input("the name is empty; give cpu or a GPU, such as h100");
            name = text;
          }};
}

Option metric_option(std::vector<std::string>& metrics) {
  return {"--metric", "[OUTPUT=]M",
          "top1, psnr, miou, map or cosine; without labels, the float model's output is the truth",
          [&metrics](const std::string& text) { metrics.push_back(text); }};
}

Option shapes_option(std::string names, std::string help, NamedShapes& shapes) {
  return {std::move(names), "S", std::move(help),
          [&shapes](const std::string& text) { shapes.merge(parse_named_shapes(text)); }};
}

Option list_option(std::string names, std::string value_name, std::string help,
                   std::vector<std::string>& list) {
  return {std::move(names), std::move(value_name), std::move(help), [&list](const std::string& text) {
            for (const std::string& item : split(text, ',')) list.emplace_back(trim(item));
          }};
}

void add_data_options(Command& command, DataOptions& data, bool required) {
  command.options.insert(
      command.options.end(),
      {{"--data", "PATH", "A folder of images or arrays, a list of files, a .npy or .npz, or random",
        &data.path, required},
       preprocess_option(data.preprocess),
       {"--samples", "N", "Use a seeded random subset of this size", &data.samples},
       {"--batch", "N", "Samples a call", &data.batch},
       {"--seed", "N", "Seeds every random choice", &data.seed}});
}

}  // namespace octavo::cli
