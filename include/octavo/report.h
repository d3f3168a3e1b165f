#pragma once

#include <optional>
#include <string>

#include "octavo/bench.h"
#include "octavo/build.h"
#include "octavo/compare.h"
#include "octavo/evaluate.h"
#include "octavo/finetune.h"
#include "octavo/inspect.h"
#include "octavo/quantize.h"
#include "octavo/run.h"

namespace octavo {

// A result as the command line prints it. The wording may change between releases.
std::string to_text(const QuantizeResult& result);
std::string to_text(const BuildResult& result);
std::string to_text(const RunResult& result);
std::string to_text(const Evaluation& result);
std::string to_text(const Benchmark& result);
std::string to_text(const Inspection& result);
std::string to_text(const Comparison& result);
std::string to_text(const FinetuneResult& result);

// A result as --json writes it. Keys are only ever added.
std::string to_json(const QuantizeResult& result);
std::string to_json(const BuildResult& result);
std::string to_json(const RunResult& result);
std::string to_json(const Evaluation& result);
std::string to_json(const Benchmark& result);
std::string to_json(const Inspection& result);
std::string to_json(const Comparison& result);
std::string to_json(const FinetuneResult& result);

/// One picture as two PNG files, each with the boxes or the mask that one side of a comparison gave it.
struct DrawnAnswers {
  std::string name;
  std::string baseline_png;
  std::string subject_png;
};

/// All that one page shows. Any part may be absent.
struct Report {
  /// The model that it is about.
  std::string title;
  std::optional<QuantizeResult> quantization;
  std::optional<Comparison> comparison;
  std::optional<Inspection> inspection;
  std::optional<Benchmark> benchmark;
  /// What could not be measured, and why.
  std::vector<std::string> notes;
  std::vector<DrawnAnswers> pictures;
};

// A result, and what else its page needs. These inspect the model; the first two also time its layers, and
// the first compares it with the float one on a few samples.
Report report_of(const QuantizeOptions& options, const QuantizeResult& result);
Report report_of(const CompareOptions& options, const Comparison& result);
Report report_of(const BenchOptions& options, const Benchmark& result);
Report report_of(const InspectOptions& options, const Inspection& result);

/// One file that needs no network.
std::string to_html(const Report& report);
/// The graph alone.
std::string to_svg(const Report& report);

}  // namespace octavo
