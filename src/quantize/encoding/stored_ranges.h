#pragma once

#include "calibrate/range_method.h"
#include "calibrate/tensorrt_cache.h"
#include "quantize/placement/placement.h"

// Ranges to and from files, checked against the model. Errors name the file.

namespace octavo::quantization {

/// Which tensors have a range in the cache, if one is named, or else in all of the statistics.
HasRange stored_tensors(const std::string& cache, std::span<const std::string> statistics,
                        const Graph& model);

/// The files' statistics, merged. They must be of this model, and hold every site in at least this detail.
calibrate::Statistics load_statistics(std::span<const std::string> paths, uint64_t model_hash,
                                      const Placement& placement, calibrate::Detail detail);

/// A scale for every site. One that the cache lacks takes that of the tensor that it was moved or pooled
/// from.
calibrate::CacheScales load_cache(const std::string& path, const Graph& model, const Placement& placement);

/// The symmetric scale of every tensor in the statistics, as the float model has it.
calibrate::CacheScales cache_scales(const calibrate::Statistics& statistics,
                                    const calibrate::RangeMethod& method);

}  // namespace octavo::quantization
