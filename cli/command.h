#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "octavo/data.h"
#include "octavo/report.h"

namespace octavo::cli {

/// Where an option's value goes. A function gets the text of each occurrence, and may throw Error.
using Destination =
    std::variant<bool*, int*, int64_t*, uint64_t*, std::optional<int64_t>*, std::optional<double>*,
                 std::string*, std::vector<std::string>*, std::function<void(const std::string&)>>;

struct Option {
  /// "-o,--output", or a bare word for a positional argument.
  std::string names;
  /// Stands for the value in the help text.
  std::string value_name;
  std::string help;
  Destination destination;
  bool required = false;
};

struct Outcome {
  std::string text;
  std::string json;
  /// False if the command ran, but a check failed.
  bool passed = true;
  /// Gathers what --report shows.
  std::function<Report()> report;
};

template <class Result>
Outcome outcome_of(const Result& result, bool passed = true) {
  return {to_text(result), to_json(result), passed};
}

template <class Options, class Result>
Outcome reported_outcome_of(const Options& options, const Result& result, bool passed = true) {
  return {to_text(result), to_json(result), passed, [options, result] { return report_of(options, result); }};
}

/// A subcommand as plain data, so that only main.cpp knows the parser.
struct Command {
  std::string name;
  std::string summary;
  std::vector<Option> options;
  std::function<Outcome(const DeviceOptions& device)> run;
  /// Whether it takes --report.
  bool reports = false;
  /// The option that names a folder which it makes, and in which --json and --report may therefore lie.
  const std::string* output_folder = nullptr;
  /// Where --report-pictures goes, if it takes that.
  bool* report_pictures = nullptr;
};

Command quantize_command();
Command finetune_command();
Command build_command();
Command run_command();
Command eval_command();
Command bench_command();
Command compare_command();
Command inspect_command();

// Options that several commands share.
inline constexpr const char* kShapesHelp = "Input shapes, such as input:8x3x224x224";
Option model_option(std::string& model);
Option preprocess_option(std::string& preprocess);
Option metric_option(std::vector<std::string>& metrics);
Option planned_for_option(std::string& name);
Option shapes_option(std::string names, std::string help, NamedShapes& shapes);
/// Takes values that are separated by commas, or given one by one.
Option list_option(std::string names, std::string value_name, std::string help,
                   std::vector<std::string>& list);
void add_data_options(Command& command, DataOptions& data, bool required);

}  // namespace octavo::cli
