#include "report/figures.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "tensor/shape.h"

namespace octavo::report {

std::string figure(const std::optional<double>& value, std::string_view unit) {
  return value ? fmt::format("{:.2f}{}", *value, unit) : "";
}

std::string share_text(double share) {
  return fmt::format("{:.1f}% of multiply-accumulates in INT8", 100 * share);
}

std::string count_text(int64_t count) {
  const auto value = static_cast<double>(count);
  if (count == 0) return "";
  return value >= 1e9   ? fmt::format("{:.2f} G", value / 1e9)
         : value >= 1e6 ? fmt::format("{:.1f} M", value / 1e6)
                        : fmt::format("{:.1f} k", value / 1e3);
}

std::string tensors_text(const std::vector<TensorRecord>& tensors) {
  std::vector<std::string> parts;
  parts.reserve(tensors.size());
  for (const TensorRecord& tensor : tensors)
    parts.push_back(fmt::format("{} {}", name_of(tensor.type), format_shape(tensor.shape)));
  return join_some(parts, 2);
}

std::string shortened(const std::string& text, size_t most) {
  std::vector<size_t> starts;
  for (size_t i = 0; i < text.size(); ++i) {
    if ((text[i] & 0xc0) != 0x80) starts.push_back(i);
  }
  if (starts.size() <= most) return text;
  const size_t head = most / 3;
  return text.substr(0, starts[head]) + "…" + text.substr(starts[starts.size() - (most - head - 1)]);
}

std::string most_harmful_text(const std::vector<std::string>& names) {
  constexpr size_t kMostShown = 5;
  if (names.empty()) return "";
  const std::vector<std::string> shown(names.begin(),
                                       names.begin() + std::min<int64_t>(std::ssize(names), kMostShown));
  return fmt::format("Most harmful at the outputs, for --keep-float: {}\n", join(shown, " "));
}

double tops_of(const KernelTime& kernel) {
  double macs = 0;
  for (const LayerRecord& layer : kernel.layers) macs += static_cast<double>(layer.macs);
  return kernel.milliseconds > 0 ? 2 * macs / kernel.milliseconds / 1e9 : 0;
}

double gigabytes_per_second_of(const KernelTime& kernel) {
  return kernel.milliseconds > 0 ? static_cast<double>(kernel.bytes) / kernel.milliseconds / 1e6 : 0;
}

}  // namespace octavo::report
