#pragma once

#include <optional>
#include <vector>

#include "quantize/calibration.h"
#include "quantize/placement/target.h"
#include "quantize/recipe.h"

namespace octavo::quantization {

/// How some readers see a site: through Q/DQ of x * factor + offset, which their weights and biases undo.
struct Encoding {
  /// One entry a channel.
  std::vector<float> factor;
  std::vector<float> offset;
  /// Its zero point is 0 unless the target allows others.
  calibrate::Grid grid;
  /// The product or normalisation before the site applies the map, so that no node has to.
  bool folded = false;
  /// What rounding adds to each channel of x on average. Empty if that is not known.
  std::vector<float> mean_error;

  bool scales() const;
  bool shifts() const;
};

struct SiteEncoding {
  Encoding products;
  /// For skips and pools, if they cannot undo the products' map and so need Q/DQ of their own.
  std::optional<Encoding> others;

  const Encoding& for_reader(const Reader& reader) const {
    return others && reader.kind != Reader::Kind::Product ? *others : products;
  }
};

/// What decides a site's encoding, besides its statistics.
struct EncodingQuestion {
  size_t site = 0;
  SiteSetting setting;
  /// Which of the site's readers are quantized, and whether its source is.
  std::vector<bool> active;
  bool source_active = false;
  /// Whether a factor or an offset that cannot be folded may have nodes of its own.
  bool may_add_factor = true;
  bool may_add_offset = true;
  bool fine_centring = false;

  auto operator<=>(const EncodingQuestion&) const = default;
};

SiteEncoding encode_site(const Graph& graph, const Placement& placement, const EncodingQuestion& question,
                         const Calibration& calibration, const Target& target);

/// `outer`, with a map that gives the channels from `first_channel` on the bytes that `inner` gives them.
Encoding with_nested(Encoding outer, const Encoding& inner, int64_t first_channel);

/// The encoding of a site with no map.
Encoding plain_encoding(const Site& site, calibrate::Grid grid);

}  // namespace octavo::quantization
