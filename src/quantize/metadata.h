#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compare/rewritten.h"
#include "data/preprocess/preprocess.h"
#include "quantize/placement/target.h"

// What Octavo records in a model's metadata_props. None of it is needed to run; docs/formats.md describes it.

namespace octavo::quantization {

/// In an engine: the name of the ONNX file that it was built from, and the steps that --image-input moved.
inline constexpr const char *kSourceKey = "octavo.v1.source", *kImageInputKey = "octavo.v1.image_input";

std::optional<std::string> stored_preprocess(const Graph& model);
void store_preprocess(Graph& model, const std::string& steps);

/// The preprocessing given, or else the first that one of the models has stored.
std::optional<data::Preprocess> preprocess_for(const std::string& given,
                                               std::initializer_list<const Graph*> models);

using comparison::RewrittenTensor;

struct Provenance {
  uint64_t float_model_hash = 0;
  std::string recipe;
  std::string target;
  std::vector<RewrittenTensor> rewritten;
};

void store_provenance(Graph& model, const Provenance& provenance);
/// Empty if it records none.
std::string stored_recipe(const Graph& model);
/// The target that the model was quantized for, if it records one.
std::optional<Target> stored_target(const Graph& model);

/// Of the operators, wiring and constants of the model as imported. It is stored in files, so it may never
/// change.
uint64_t model_hash(const Graph& model);
/// Of the nodes alone, and not of the constants' values. It goes on from `hash`.
uint64_t structure_hash(const Graph& model, uint64_t hash = 0);

}  // namespace octavo::quantization
