#include <CLI/CLI.hpp>
#include <csignal>
#include <cstdio>
#include <span>

#include "base/error.h"
#include "base/file.h"
#include "base/file_transaction.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/command.h"
#include "octavo/version.h"

namespace octavo::cli {
namespace {

enum ExitStatus { kDone = 0, kCheckFailed = 1, kBadInput = 2, kFault = 3 };

struct CommonOptions {
  std::string json;
  std::string report;
  DeviceOptions device;
  int threads = 0;
  bool quiet = false;
  bool verbose = false;

  std::vector<Option> options() {
    return {
        {"--device", "D", "auto (the default), cpu, cuda, cuda:N, cuda:current or reference", &device.name},
        {"--float-type", "auto|fp32|fp16", "The type of the float layers", &device.float_type},
        {"--threads", "N", "CPU threads (default: all that are allowed)", &threads},
        {"--json", "FILE", "Also write the result as JSON; - for standard output", &json},
        {"-q,--quiet", "", "Print only warnings, errors and failed checks", &quiet},
        {"-v,--verbose", "", "Print each step", &verbose}};
  }
};

struct OptionBinder {
  CLI::Option* operator()(bool* flag) const { return app.add_flag(option.names, *flag, option.help); }

  template <class T>
  CLI::Option* operator()(T* value) const {
    return app.add_option(option.names, *value, option.help);
  }

  CLI::Option* operator()(const std::function<void(const std::string&)>& take) const {
    const auto take_all =
        [take, name = option.names.substr(0, option.names.find(','))](const std::vector<std::string>& texts) {
          for (const std::string& text : texts) with_context(name, [&] { take(text); });
        };
    return app.add_option_function<std::vector<std::string>>(option.names, take_all, option.help)
        ->allow_extra_args(false);
  }

  CLI::App& app;
  const Option& option;
};

void declare(CLI::App& app, const std::vector<Option>& options) {
  for (const Option& option : options) {
    CLI::Option* declared = std::visit(OptionBinder{app, option}, option.destination);
    declared->required(option.required)->type_name(option.value_name);
  }
}

void print(std::FILE* stream, const std::string& text) {
  if (std::fwrite(text.data(), 1, text.size(), stream) != text.size() || std::fflush(stream) != 0) {
    if (errno != EPIPE) fail_input("cannot write the result: {}", std::strerror(errno));
  }
}

void write_results(const Outcome& outcome, const CommonOptions& common, FileTransaction& files) {
  const bool json_to_output = common.json == "-";
  if (!common.quiet || !outcome.passed) print(json_to_output || common.quiet ? stderr : stdout, outcome.text);
  if (json_to_output) {
    print(stdout, outcome.json);
  } else if (!common.json.empty()) {
    write_file(common.json, outcome.json);
    files.commit();
  }
  if (common.report.empty()) return;
  const Report report = outcome.report();
  write_file(common.report, to_lower(common.report).ends_with(".svg") ? to_svg(report) : to_html(report));
  files.commit();
  log_notice("wrote {}", common.report);
}

int execute(const Command& command, const CommonOptions& common) {
  set_verbosity(common.quiet ? Verbosity::Quiet : common.verbose ? Verbosity::Verbose : Verbosity::Normal);
  set_thread_count(common.threads);
  if (command.report_pictures && *command.report_pictures && common.report.empty())
    fail_input("--report-pictures needs --report");

  FileTransaction files;
  if (command.output_folder) files.will_write_into(*command.output_folder);
  if (common.json != "-") files.will_write(common.json);
  files.will_write(common.report);
  const Outcome outcome = command.run(common.device);
  try {
    write_results(outcome, common, files);
  } catch (const Error& error) {
    // The work is worth keeping, and kBadInput would promise that nothing had been replaced.
    if (!files.has_written() || error.kind() != Error::Kind::BadInput) throw;
    log_line("error: ", fmt::format("{}; the outputs before it have been written", error.what()));
    return kFault;
  }
  return outcome.passed ? kDone : kCheckFailed;
}

// The parser calls the second word of "--skip a b" unexpected, or takes it for the model and blames that.
std::string advice_on_lists(const CLI::App& app, std::span<char*> words) {
  for (const CLI::App* command : app.get_subcommands()) {
    for (size_t i = 0; i + 2 < words.size(); ++i) {
      const CLI::Option* option = command->get_option_no_throw(words[i]);
      if (option != nullptr && option->get_type_name().ends_with(",...") && words[i + 2][0] != '-')
        return fmt::format("separate the values of {0} with commas, as in {0} {1},{2}", words[i],
                           words[i + 1], words[i + 2]);
    }
  }
  return "see --help";
}

int parse_and_execute(int argc, char** argv) {
  CLI::App app("Octavo makes accurate INT8 vision models, runs them fast, and shows the evidence.", "octavo");
  app.set_version_flag("--version", fmt::format("octavo {}", version()));
  app.require_subcommand(0, 1);
  app.get_formatter()->column_width(36);

  CommonOptions common;
  const std::vector<Command> commands{quantize_command(), finetune_command(), build_command(),
                                      run_command(),      eval_command(),     bench_command(),
                                      compare_command(),  inspect_command()};
  for (const Command& command : commands) {
    CLI::App& subcommand = *app.add_subcommand(command.name, command.summary);
    declare(subcommand, command.options);
    if (command.reports)
      declare(subcommand,
              {{"--report", "R.html", "Also write a page with the evidence; R.svg gives the graph alone",
                &common.report}});
    if (command.report_pictures != nullptr)
      declare(subcommand, {{"--report-pictures", "",
                            "Let the page show both models' boxes or masks on four of the pictures",
                            command.report_pictures}});
    declare(subcommand, common.options());
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::ExtrasError& error) {
    fail_input("{}; {}", error.what(), advice_on_lists(app, std::span(argv, argc)));
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    fail_input("{}; see --help", error.what());
  }
  for (const Command& command : commands) {
    if (app.got_subcommand(command.name)) return execute(command, common);
  }
  print(stderr, app.help());
  return kBadInput;
}

}  // namespace
}  // namespace octavo::cli

int main(int argc, char** argv) {
  using namespace octavo;
  // A closed pipe or a file-size limit should give an error that leaves no half-written file behind.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    return cli::parse_and_execute(argc, argv);
  } catch (const Error& error) {
    log_line(error.kind() == Error::Kind::Internal ? "internal error: " : "error: ", error.what());
    return error.kind() == Error::Kind::BadInput ? cli::kBadInput : cli::kFault;
  } catch (const std::bad_alloc&) {
    log_line("error: ", "out of memory; try a smaller batch");
  } catch (const std::exception& error) {
    log_line("internal error: ", error.what());
  }
  return cli::kFault;
}
