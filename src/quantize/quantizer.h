#pragma once

#include <list>

#include "calibrate/tensorrt_cache.h"
#include "ops/weight_memo.h"
#include "quantize/calibration.h"
#include "quantize/encoding/qdq_writer.h"
#include "quantize/encoding/weights.h"

namespace octavo::quantization {

/// Turns recipes into models. A search asks for many that differ little, so it remembers the parts.
class Quantizer {
 public:
  /// If `cache` has scales, they stand in for the statistics.
  Quantizer(const Graph& model, const Placement& placement, const Calibration& calibration,
            calibrate::CacheScales cache, Target target);
  Quantizer(const Quantizer&) = delete;
  Quantizer& operator=(const Quantizer&) = delete;

  const Placement& placement() const { return placement_; }
  const Target& target() const { return target_; }
  /// Whether anything beyond a fixed scale is known of the sites.
  bool has_statistics() const { return cache_.empty(); }
  bool has_moments() const { return !calibration_.moments.empty(); }

  Candidate apply(const Recipe& recipe);
  /// Tells its candidates apart. Different recipes often give the same one: a step may have nothing to act
  /// on.
  uint64_t digest_of(const Candidate& candidate) const;

 private:
  struct CachedWeights {
    WeightSetting setting;
    RoundedWeights rounded;
    std::optional<std::vector<double>> mean_error;
    /// The last constant input that had to be cancelled, and the product's response to it.
    std::vector<double> shift, shift_response;
  };
  /// What the sites around a product ask of it.
  struct Duties {
    const Encoding* input = nullptr;
    /// The encoding of the skip that is added to its result, and the one that it must produce.
    const Encoding* skip = nullptr;
    const Encoding* output = nullptr;
    /// The Add that reads the skip.
    size_t sum = 0;
  };

  /// By site, those of one recipe that follow a nested site's.
  using NestingEncodings = std::map<size_t, SiteEncoding>;

  EncodingQuestion question_for(size_t id, const Recipe& recipe) const;
  const SiteEncoding& encoding_for(const EncodingQuestion& question);
  /// Null if the site is not quantized.
  const SiteEncoding* final_encoding(size_t id, const Recipe& recipe, NestingEncodings& nesting);
  bool buys_smoothing(size_t id, const Recipe& recipe) const;
  SiteUse use_of(size_t id, const Recipe& recipe, NestingEncodings& nesting);
  /// `bytes` is null unless everything reads the site through one Q/DQ.
  void apply_site(size_t id, const Recipe& recipe, const SiteEncoding& encoding, const ByteSite* bytes,
                  QdqWriter& writer, std::vector<Duties>& duties);
  CachedWeights& weights_for(size_t id, const WeightSetting& setting, std::vector<float> factor);
  void apply_product(size_t id, const Recipe& recipe, const Duties& duties, QdqWriter& writer);

  /// With its bodies beside it.
  const Graph model_;
  const GraphIndex index_;
  const Placement& placement_;
  const Calibration& calibration_;
  calibrate::CacheScales cache_;
  Target target_;
  std::map<EncodingQuestion, SiteEncoding> encodings_;
  ByteEncoder byte_encoder_;
  ops::WeightMemo memo_;
  /// By product, the most recently used first.
  std::vector<std::list<CachedWeights>> weights_;
};

}  // namespace octavo::quantization
