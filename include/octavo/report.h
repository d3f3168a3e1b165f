#pragma once

#include <string>

#include "octavo/bench.h"
#include "octavo/build.h"
#include "octavo/evaluate.h"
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

// A result as --json writes it. Keys are only ever added.
std::string to_json(const QuantizeResult& result);
std::string to_json(const BuildResult& result);
std::string to_json(const RunResult& result);
std::string to_json(const Evaluation& result);
std::string to_json(const Benchmark& result);
std::string to_json(const Inspection& result);

}  // namespace octavo
