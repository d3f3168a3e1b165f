#pragma once

#include <map>
#include <set>
#include <tuple>

#include "quantize/encoding/encoding.h"

namespace octavo::quantization {

/// What a recipe does at a site for the sake of its readers.
struct SiteUse {
  /// Null if none of them is quantized.
  const SiteEncoding* encoding = nullptr;
  /// The nodes of those that are.
  std::set<size_t> readers;
  /// Whether it is smoothed, even at the price of a node.
  bool buys_smoothing = false;
};

/// A site with one Q/DQ, through which everything reads it. A folded map is applied by the convolution
/// before.
struct ByteSite {
  Encoding encoding;
  /// Whether a Mul after the DQ undoes the map. If not, the readers take it as it is.
  bool is_undone = false;
};

/// Chooses which byte layers a recipe runs on bytes, and encodes the tensors around them.
class ByteEncoder {
 public:
  ByteEncoder(const Graph& graph, const Placement& placement, const calibrate::Statistics& statistics)
      : graph_(graph), placement_(placement), statistics_(statistics) {}

  /// `uses` has an entry for each site. The result is by site.
  std::map<size_t, ByteSite> encode(const Recipe& recipe, std::span<const SiteUse> uses);

 private:
  bool is_smoothed_apart(const ByteLayer& convolution, std::span<const SiteUse> uses) const;
  std::vector<const ByteLayer*> active_layers(const Recipe& recipe, std::span<const SiteUse> uses,
                                              const std::set<size_t>& undone) const;
  Encoding encode_alone(size_t id, const Recipe& recipe, std::vector<float> factor);
  std::vector<float> even_factors(size_t id) const;
  void share_grids(std::span<const ByteLayer* const> layers, std::map<size_t, ByteSite>& sites) const;

  const Graph& graph_;
  const Placement& placement_;
  const calibrate::Statistics& statistics_;
  /// By site, method and factors.
  std::map<std::tuple<size_t, calibrate::RangeMethod, std::vector<float>>, calibrate::Grid> grids_;
};

}  // namespace octavo::quantization
