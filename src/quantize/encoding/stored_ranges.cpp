#include "quantize/encoding/stored_ranges.h"

#include <algorithm>

#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"
#include "calibrate/statistics_file.h"
#include "ops/registry.h"

namespace octavo::quantization {
namespace {

std::optional<float> scale_in_cache(const calibrate::CacheScales& cache, const GraphIndex& index,
                                    const std::string& tensor, int steps_left = 8) {
  if (const auto found = cache.find(tensor); found != cache.end()) return found->second;
  const Node* node = index.producer(tensor);
  if (!node || steps_left == 0 || !ops::only_moves_data(*node)) return std::nullopt;
  float largest = 0;
  for (const std::string& input :
       std::span(node->inputs).first(node->op == "Concat" ? node->inputs.size() : 1)) {
    const auto scale = scale_in_cache(cache, index, input, steps_left - 1);
    if (!scale) return std::nullopt;
    largest = std::max(largest, *scale);
  }
  return largest;
}

[[noreturn]] void refuse_cache(const calibrate::CacheScales& cache, const GraphIndex& index,
                               const std::vector<std::string>& missing) {
  std::vector<std::string> foreign;
  for (const auto& [name, scale] : cache) {
    if (!index.producer(name) && index.consumers(name).empty()) foreign.push_back(name);
  }
  fail_input("this cache is of another model, or is incomplete: it lacks {}{}", join_some(missing),
             foreign.empty() ? "" : "; and the model has no " + join_some(foreign));
}

}  // namespace

HasRange stored_tensors(const std::string& cache, std::span<const std::string> statistics,
                        const Graph& model) {
  if (!cache.empty()) {
    const std::string text = read_file(cache);
    return [scales = with_context(cache, [&] { return calibrate::parse_tensorrt_cache(text); }),
            index = std::make_shared<GraphIndex>(model)](const std::string& tensor) {
      return scale_in_cache(scales, *index, tensor).has_value();
    };
  }
  std::map<std::string, size_t> files_with;
  for (const std::string& path : statistics) {
    const MappedFile file(path);
    const auto stored = with_context(path, [&] { return calibrate::parse_statistics(file.bytes()); });
    for (const auto& [name, tensor] : stored.tensors) ++files_with[name];
  }
  return [files_with, files = statistics.size()](const std::string& tensor) {
    return files_with.contains(tensor) && files_with.at(tensor) == files;
  };
}

calibrate::Statistics load_statistics(std::span<const std::string> paths, uint64_t model_hash,
                                      const Placement& placement, calibrate::Detail detail) {
  std::optional<calibrate::Statistics> merged;
  std::map<uint64_t, std::string> seen;
  for (const std::string& path : paths) {
    const MappedFile file(path);
    const auto [earlier, is_new] = seen.emplace(hash_bytes(file.bytes()), path);
    if (!is_new)
      fail_input("{}: holds the same samples as {}, which would count twice", path, earlier->second);
    with_context(path, [&] {
      calibrate::Statistics statistics = calibrate::parse_statistics(file.bytes());
      if (statistics.model_hash != model_hash) fail_input("these are the statistics of another model");
      for (const Site& site : placement.sites) {
        const auto found = statistics.tensors.find(site.tensor);
        const auto needed = site.channels == 1 ? std::min(detail, calibrate::Detail::Histogram) : detail;
        if (found == statistics.tensors.end() || std::ssize(found->second.channels) != site.channels ||
            found->second.detail < needed) {
          fail_input(
              "these statistics lack what is needed of tensor '{}'; save them again, with the same --outputs "
              "and --target",
              site.tensor);
        }
      }
      if (merged) {
        merged->merge(statistics);
      } else {
        merged = std::move(statistics);
      }
    });
  }
  return std::move(merged).value();
}

calibrate::CacheScales load_cache(const std::string& path, const Graph& model, const Placement& placement) {
  const std::string text = read_file(path);
  return with_context(path, [&] {
    const calibrate::CacheScales cache = calibrate::parse_tensorrt_cache(text);
    const GraphIndex index(model);
    calibrate::CacheScales scales;
    std::vector<std::string> missing;
    for (const Site& site : placement.sites) {
      const auto scale = scale_in_cache(cache, index, site.tensor);
      if (!scale) {
        missing.push_back(site.tensor);
        continue;
      }
      if (!std::isfinite(*scale) || *scale < 0)
        fail_input("the scale of '{}' is {}, and must be finite and above 0", site.tensor, *scale);
      scales[site.tensor] =
          std::max(*scale, calibrate::grid_for({}, 0, calibrate::Symmetry::Symmetric).scale);
    }
    if (!missing.empty()) refuse_cache(cache, index, missing);
    return scales;
  });
}

calibrate::CacheScales cache_scales(const calibrate::Statistics& statistics,
                                    const calibrate::RangeMethod& method) {
  calibrate::CacheScales scales;
  for (const auto& [name, tensor] : statistics.tensors)
    scales[name] =
        choose_grid(distribution_of(tensor), method, calibrate::Symmetry::Symmetric, statistics.samples)
            .scale;
  return scales;
}

}  // namespace octavo::quantization
