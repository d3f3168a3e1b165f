#pragma once

#include <optional>
#include <string>

#include "octavo/bench.h"

namespace octavo::report {

/// Two decimals and the unit, or nothing.
std::string figure(const std::optional<double>& value, std::string_view unit);
std::string share_text(double share);
/// "1.2 M", or nothing for 0.
std::string count_text(int64_t count);
std::string tensors_text(const std::vector<TensorRecord>& tensors);
/// At most `most` characters. The middle goes, because names differ at their ends.
std::string shortened(const std::string& text, size_t most);

/// A line that names the first few of a result's most harmful layers, or nothing.
std::string most_harmful_text(const std::vector<std::string>& names);

double tops_of(const KernelTime& kernel);
double gigabytes_per_second_of(const KernelTime& kernel);

}  // namespace octavo::report
