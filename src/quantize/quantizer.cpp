#include "quantize/quantizer.h"

#include <algorithm>

#include "base/file.h"
#include "base/hash.h"
#include "quantize/encoding/half_remainder.h"
#include "quantize/metadata.h"
#include "quantize/recovery/bias_correction.h"

namespace octavo::quantization {

Quantizer::Quantizer(const Graph& model, const Placement& placement, const Calibration& calibration,
                     calibrate::CacheScales cache, Target target)
    : model_(placement.graph_of(model)),
      index_(model_),
      placement_(placement),
      calibration_(calibration),
      cache_(std::move(cache)),
      target_(std::move(target)),
      byte_encoder_(model_, placement, calibration.statistics),
      weights_(placement.products.size()) {}

const SiteEncoding& Quantizer::encoding_for(const EncodingQuestion& question) {
  if (const auto found = encodings_.find(question); found != encodings_.end()) return found->second;
  const Site& site = placement_.sites[question.site];
  return encodings_[question] = has_statistics()
                                    ? encode_site(model_, placement_, question, calibration_, target_)
                                    : SiteEncoding{plain_encoding(site, {cache_.at(site.tensor)})};
}

bool Quantizer::buys_smoothing(size_t id, const Recipe& recipe) const {
  return !placement_.sites[id].ends_convolution && recipe.setting_of(id).smoothing > 0;
}

EncodingQuestion Quantizer::question_for(size_t id, const Recipe& recipe) const {
  const Site& site = placement_.sites[id];
  // A gated tensor has the channels of the input that it becomes, and needs the same cure.
  const size_t leader = site.is_gated() ? placement_.products[site.readers[0].product].site : id;
  EncodingQuestion question{
      id, recipe.setting_of(leader), {}, site.source && !recipe.in_float.contains(site.source->product)};
  question.may_add_factor = !site.ends_convolution;
  question.may_add_offset = !target_.needs_quantized_results;
  question.fine_centring = recipe.fine_centring;
  for (const Reader& reader : site.readers) {
    // One scale in front of a pool would wipe out the small channels that smoothing after it is to
    // save.
    const bool spoils_smoothing =
        reader.kind == Reader::Kind::Pool && buys_smoothing(placement_.products[reader.product].site, recipe);
    question.active.push_back(!recipe.in_float.contains(reader.product) && !spoils_smoothing);
  }
  return question;
}

const SiteEncoding* Quantizer::final_encoding(size_t id, const Recipe& recipe, NestingEncodings& nesting) {
  if (const auto found = nesting.find(id); found != nesting.end()) return &found->second;
  const EncodingQuestion question = question_for(id, recipe);
  if (std::ranges::count(question.active, true) == 0) return nullptr;
  const SiteEncoding& own = encoding_for(question);
  const Site& site = placement_.sites[id];
  const SiteEncoding* inner =
      site.nested && has_statistics() ? final_encoding(site.nested->site, recipe, nesting) : nullptr;
  if (!inner) return &own;

  SiteEncoding encoding{with_nested(own.products, inner->products, site.nested->first_channel), own.others};
  for (const Reader& reader : site.readers) {
    if (reader.kind != Reader::Kind::Product) {
      encoding.others = own.for_reader(reader);
    } else if (encoding.products.shifts() &&
               placement_.products[reader.product].padding == Product::Padding::Implicit) {
      return &own;
    }
  }
  return &nesting.emplace(id, std::move(encoding)).first->second;
}

SiteUse Quantizer::use_of(size_t id, const Recipe& recipe, NestingEncodings& nesting) {
  SiteUse use{final_encoding(id, recipe, nesting), {}, buys_smoothing(id, recipe)};
  const std::vector<bool> active = question_for(id, recipe).active;
  for (size_t i = 0; i < active.size(); ++i) {
    if (active[i]) use.readers.insert(placement_.sites[id].readers[i].edge.node);
  }
  return use;
}

void Quantizer::apply_site(size_t id, const Recipe& recipe, const SiteEncoding& encoding,
                           const ByteSite* bytes, QdqWriter& writer, std::vector<Duties>& duties) {
  const Site& site = placement_.sites[id];
  const EncodingQuestion question = question_for(id, recipe);
  std::vector<const Reader*> first, second;
  for (size_t i = 0; i < site.readers.size(); ++i) {
    if (!question.active[i]) continue;
    const Reader& reader = site.readers[i];
    const Encoding& own = bytes ? bytes->encoding : encoding.for_reader(reader);
    (&own == &encoding.products ? first : second).push_back(&reader);
    if (reader.kind == Reader::Kind::Product) duties[reader.product].input = &own;
    // A skip whose map has been undone reaches the Add as it is in the float model.
    if (reader.kind != Reader::Kind::Skip || (bytes && bytes->is_undone)) continue;
    duties[reader.product].skip = &own;
    duties[reader.product].sum = reader.edge.node;
  }
  if (encoding.products.folded && site.norm) {
    writer.fold_into_norm(site, encoding.products);
  } else if (encoding.products.folded) {
    duties[site.source->product].output = &encoding.products;
    writer.record_folded(site, encoding.products);
  }
  if (bytes) return;
  if (site.is_gated() && (encoding.products.scales() || encoding.products.shifts()))
    return writer.quantize_gated(site, encoding.products, recipe.activation_correction);
  writer.quantize_site(site, encoding.products, first, placement_);
  if (second.empty()) return;
  writer.quantize_site(site, *encoding.others, second, placement_);
  writer.count_extra_node();
}

Quantizer::CachedWeights& Quantizer::weights_for(size_t id, const WeightSetting& setting,
                                                 std::vector<float> factor) {
  constexpr size_t kMostKept = 3;
  std::list<CachedWeights>& kept = weights_[id];
  const auto found = std::ranges::find_if(kept, [&](const CachedWeights& entry) {
    return entry.setting == setting && entry.rounded.input_factor == factor;
  });
  if (found != kept.end()) {
    kept.splice(kept.begin(), kept, found);
  } else {
    if (kept.size() == kMostKept) kept.pop_back();
    const auto moments = calibration_.moments.find(id);
    kept.push_front(
        {setting, round_weights(placement_.products[id], std::move(factor), setting,
                                moments == calibration_.moments.end() ? nullptr : &moments->second)});
  }
  return kept.front();
}

void Quantizer::apply_product(size_t id, const Recipe& recipe, const Duties& duties, QdqWriter& writer) {
  const Product& product = placement_.products[id];
  const Site& site = placement_.sites[product.site];
  const auto inputs = static_cast<size_t>(product.form.geometry.input_channels);
  const Encoding& input = *duties.input;
  CachedWeights& weights =
      weights_for(id, recipe.weights, input.scales() ? input.factor : std::vector(inputs, 1.0f));

  std::vector<double> bias = product.form.bias, values(inputs);
  if (recipe.bias_correction && has_statistics() && site.axis >= 0) {
    for (size_t c = 0; c < inputs; ++c) values[c] = calibration_.statistics.tensors.at(site.tensor).mean(c);
    if (!weights.mean_error) weights.mean_error = mean_rounding_error(product, weights.rounded, values);
    std::ranges::transform(bias, *weights.mean_error, bias.begin(), std::plus<>());
  }
  // The offset must cancel exactly, which takes the rounded weights. Corrected or not, the mean error is then
  // that of the weights on the unshifted input.
  const bool corrects =
      recipe.activation_correction && !input.mean_error.empty() && !product.form.geometry.transposed;
  if (input.shifts() || corrects) {
    for (size_t c = 0; c < inputs; ++c)
      values[c] = double{input.offset[c]} / input.factor[c] + (corrects ? input.mean_error[c] : 0);
    if (values != weights.shift)
      weights.shift_response = response(product, weights.rounded, weights.shift = values);
    std::ranges::transform(bias, weights.shift_response, bias.begin(), std::minus<>());
  }

  // The result takes on the map that its site needs, and the one that the skip has.
  std::vector<float> scales = weights.rounded.scales, factor(bias.size(), 1.0f), offset(bias.size(), 0.0f);
  if (duties.output) std::tie(factor, offset) = std::tie(duties.output->factor, duties.output->offset);
  if (duties.skip && (duties.skip->scales() || duties.skip->shifts())) {
    for (size_t k = 0; k < bias.size(); ++k) {
      factor[k] *= duties.skip->factor[k];
      offset[k] = offset[k] * duties.skip->factor[k] - duties.skip->offset[k];
    }
    if (duties.skip->scales()) writer.scale_sum_back(product, duties.sum, {factor, offset});
  }
  for (size_t k = 0; k < bias.size(); ++k) {
    scales[k] *= factor[k];
    bias[k] = bias[k] * factor[k] + offset[k];
  }
  Tensor integers = weights.rounded.values;
  if (target_.needs_quantized_results && product.bias && product.bias->node == product.node) {
    make_room_for_bias(product, bias, input.grid.scale, integers, scales);
    writer.set_integer_bias(product, bias, input.grid.scale, scales);
  } else {
    writer.set_bias(product, bias);
  }
  writer.set_weights(product, integers, scales);
}

Candidate Quantizer::apply(const Recipe& recipe) {
  const Scoped<ops::WeightMemo*> memo(&memo_);
  QdqWriter writer(index_, target_);
  std::vector<Duties> duties(placement_.products.size());
  NestingEncodings nesting;
  std::vector<SiteUse> uses(placement_.sites.size());
  for (size_t id = 0; id < uses.size(); ++id) uses[id] = use_of(id, recipe, nesting);
  const std::map<size_t, ByteSite> byte_sites = byte_encoder_.encode(recipe, uses);
  for (size_t id = 0; id < uses.size(); ++id) {
    const ByteSite* bytes = byte_sites.contains(id) ? &byte_sites.at(id) : nullptr;
    if (uses[id].encoding) apply_site(id, recipe, *uses[id].encoding, bytes, writer, duties);
    if (bytes) writer.store_as_bytes(placement_.sites[id], *bytes);
  }
  for (const ByteLayer& layer : placement_.byte_layers) {
    const auto result = byte_sites.find(layer.result);
    if (result == byte_sites.end() || !result->second.is_undone) continue;
    duties[layer.product].output = &result->second.encoding;
    writer.record_undone(layer, placement_.sites[layer.result], result->second.encoding);
  }
  for (size_t product = 0; product < duties.size(); ++product) {
    if (!recipe.in_float.contains(product)) apply_product(product, recipe, duties[product], writer);
  }
  for (const size_t id : recipe.tables)
    writer.set_table(placement_.tables[id], round_table(placement_.tables[id].values));
  Candidate candidate = std::move(writer).finish();
  candidate.graph = close_bodies(std::move(candidate.graph), placement_.bodies);
  if (calibration_.magnitudes) record_half_ranges(candidate, *calibration_.magnitudes);
  return candidate;
}

// The weights that are still the float model's own are known by their names, and need not be read.
uint64_t Quantizer::digest_of(const Candidate& candidate) const {
  uint64_t hash = 0;
  for (const auto& [name, tensor] : candidate.graph.constants) {
    hash = hash_bytes(as_bytes(name), hash);
    const Tensor* own = model_.constant(name);
    if (!own || own->bytes().data() != tensor.bytes().data()) hash = hash_bytes(tensor.bytes(), hash);
  }
  return structure_hash(candidate.graph, hash);
}

}  // namespace octavo::quantization
