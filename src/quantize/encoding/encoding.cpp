#include "quantize/encoding/encoding.h"

#include <algorithm>
#include <utility>

#include "quantize/recovery/bias_correction.h"
#include "quantize/recovery/centring.h"
#include "quantize/recovery/channel_extents.h"
#include "quantize/recovery/headroom.h"
#include "quantize/recovery/smoothing.h"

namespace octavo::quantization {
namespace {

using calibrate::Symmetry;
using Centring = SiteSetting::Centring;

bool all_are(const std::vector<float>& values, float value) {
  return std::ranges::count(values, value) == std::ssize(values);
}

class SiteEncoder {
 public:
  SiteEncoder(const Graph& graph, const Placement& placement, const EncodingQuestion& question,
              const Calibration& calibration, const Target& target)
      : site_(placement.sites[question.site]),
        setting_(question.setting),
        is_fine_(question.fine_centring),
        statistics_(calibration.statistics.tensors.at(site_.tensor)),
        target_(target),
        sample_count_(calibration.statistics.samples),
        is_undone_(site_.is_gated() && setting_.smoothing > 0) {
    if (const auto found = calibration.samples.find(site_.tensor); found != calibration.samples.end())
      sample_ = &found->second;
    for (size_t i = 0; i < site_.readers.size(); ++i) {
      const Reader& reader = site_.readers[i];
      if (!question.active[i]) continue;
      if (reader.kind == Reader::Kind::Product) {
        products_.push_back(&placement.products[reader.product]);
        padding_ = std::max(padding_, products_.back()->padding);
      } else if (!is_undone_) {
        has_others_ = true;
        others_take_offset_ = others_take_offset_ && reader.joins_bias;
        others_take_factor_ = others_take_factor_ && reader.takes_factor;
      }
    }
    const bool all_active = std::ranges::count(question.active, false) == 0;
    if (site_.norm && all_active && !has_others_) norm_ = &*site_.norm;
    if (site_.source && question.source_active && all_active) {
      source_ = &placement.products[site_.source->product];
      if (site_.source->activation) activation_ = &graph.nodes[*site_.source->activation];
      const auto is_constant = [&](const std::string& bound) {
        return bound.empty() || graph.constant(bound);
      };
      if (activation_ && !std::ranges::all_of(std::span(activation_->inputs).subspan(1), is_constant))
        source_ = nullptr;
    }
  }

  SiteEncoding encode() const {
    const bool takes_map = !products_.empty() || is_undone_;
    const bool by_channel = takes_map && statistics_.detail == calibrate::Detail::ChannelHistograms;
    const bool may_offset = site_.axis >= 0 && padding_ != Product::Padding::Implicit;
    const bool centres = setting_.centring == Centring::Full && may_offset && takes_map;
    std::vector<float> base = centres && by_channel
                                  ? channel_bases(statistics_, padding_ != Product::Padding::None)
                                  : std::vector(site_.channels, 0.0f);
    const std::vector<float> factor =
        setting_.smoothing > 0 && by_channel
            ? smoothing_factors(channel_extents(statistics_, base), products_, setting_.smoothing)
            : std::vector(site_.channels, 1.0f);
    const bool maps = !all_are(base, 0) || !all_are(factor, 1);
    const auto distribution = maps ? calibrate::distribution_of(statistics_, base, factor)
                                   : calibrate::distribution_of(statistics_);

    // A zero point is an offset that every channel shares. Where the target has none, the map must carry it.
    const bool lopsided = std::min(-distribution.min, distribution.max) < 0.75f * distribution.magnitude();
    const bool shifts_freely =
        setting_.centring != Centring::None && can_fold(!all_are(factor, 1), true, all_are(base, 0));
    const bool asymmetric = target_.allows_zero_points || (lopsided && (centres || shifts_freely));
    Encoding encoding{
        factor, {}, grid_of(distribution, asymmetric ? Symmetry::Asymmetric : Symmetry::Symmetric)};
    if (maps) {
      const float headroom = headroom_of(base, factor, distribution, asymmetric);
      encoding.grid.scale *= headroom;
      if (centres) lower_bases(statistics_, headroom, base);
    }
    const float shift =
        target_.allows_zero_points
            ? 0
            : encoding.grid.scale * static_cast<float>(std::exchange(encoding.grid.zero_point, 0));
    // Whole steps keep zero on the grid, where padding and the values that a gate has shut lie.
    const float step = encoding.grid.scale;
    const std::vector<float> phase =
        is_fine_ && sample_ && !all_are(base, 0)
            ? grid_phases(*sample_, factor, step, padding_ != Product::Padding::None)
            : std::vector(site_.channels, 0.0f);
    for (size_t c = 0; c < base.size(); ++c) {
      // A ReLU's floor stays exact, and a channel that is not moved needs no offset of its own.
      const float steps = base[c] == 0 ? 0 : std::rint(base[c] * factor[c] / step - phase[c]) + phase[c];
      encoding.offset.push_back(shift - steps * step);
    }
    if (sample_) encoding.mean_error = mean_activation_error(*sample_, factor, encoding.offset, step);
    encoding.folded = (encoding.scales() || encoding.shifts()) &&
                      can_fold(encoding.scales(), encoding.shifts(), all_are(base, 0));

    const bool others_follow =
        others_take_factor_ ||
        (!encoding.scales() &&
         (!encoding.shifts() || (others_take_offset_ && padding_ == Product::Padding::None)));
    if (!has_others_ || others_follow) return {std::move(encoding)};
    const Symmetry symmetry = target_.allows_zero_points ? Symmetry::Asymmetric : Symmetry::Symmetric;
    return {std::move(encoding),
            plain_encoding(site_, grid_of(calibrate::distribution_of(statistics_), symmetry))};
  }

 private:
  calibrate::Grid grid_of(const calibrate::Distribution& distribution, Symmetry symmetry) const {
    return choose_grid(distribution, setting_.method, symmetry, sample_count_);
  }

  // It is reckoned from the whole range, or it would undo the clipping that a method has chosen.
  float headroom_of(std::span<const float> base, std::span<const float> factor,
                    const calibrate::Distribution& mapped, bool asymmetric) const {
    if (!sample_) return least_headroom(statistics_);
    return headroom_for(
        statistics_, *sample_,
        {base, factor, setting_.smoothing > 0 ? strength_for(products_, setting_.smoothing) : 0,
         asymmetric ? std::min(mapped.min, 0.0f) : -mapped.magnitude(),
         asymmetric ? std::max(mapped.max, 0.0f) : mapped.magnitude()});
  }

  // A positive factor passes through a ReLU. An offset does not, but one that all channels share moves its
  // corner, which makes it a Clip.
  bool can_fold(bool scales, bool shifts, bool uniform_offset) const {
    if (norm_) return !shifts || (norm_->offset && padding_ == Product::Padding::None);
    if (!source_) return false;
    const std::string_view op = activation_ ? std::string_view(activation_->op) : "";
    if (scales &&
        (site_.source->through_add || !others_take_factor_ || op == "Clip" || !source_->has_channel_scales()))
      return false;
    const bool passes_activation = op.empty() || (uniform_offset && (op == "Relu" || op == "Clip"));
    return !shifts || (padding_ == Product::Padding::None && others_take_offset_ && passes_activation);
  }

  const Site& site_;
  const SiteSetting& setting_;
  bool is_fine_;
  const calibrate::TensorStatistics& statistics_;
  const Target& target_;
  uint64_t sample_count_;
  // Whether nodes of its own undo the map, in place of the readers' weights.
  bool is_undone_;
  const calibrate::TensorSample* sample_ = nullptr;
  std::vector<const Product*> products_;
  Product::Padding padding_ = Product::Padding::None;
  bool has_others_ = false;
  bool others_take_offset_ = true, others_take_factor_ = true;
  // Both are null if nothing can be folded.
  const NormSource* norm_ = nullptr;
  const Product* source_ = nullptr;
  const Node* activation_ = nullptr;
};

}  // namespace

bool Encoding::scales() const { return !all_are(factor, 1); }

bool Encoding::shifts() const { return !all_are(offset, 0); }

Encoding plain_encoding(const Site& site, calibrate::Grid grid) {
  return {std::vector(site.channels, 1.0f), std::vector(site.channels, 0.0f), grid};
}

Encoding with_nested(Encoding outer, const Encoding& inner, int64_t first_channel) {
  const double ratio = double{outer.grid.scale} / inner.grid.scale;
  const double shift = double{outer.grid.scale} * (inner.grid.zero_point - outer.grid.zero_point);
  for (size_t c = 0; c < inner.factor.size(); ++c) {
    outer.factor[first_channel + c] = static_cast<float>(inner.factor[c] * ratio);
    outer.offset[first_channel + c] = static_cast<float>(inner.offset[c] * ratio + shift);
    if (!outer.mean_error.empty())
      outer.mean_error[first_channel + c] = inner.mean_error.empty() ? 0 : inner.mean_error[c];
  }
  return outer;
}

SiteEncoding encode_site(const Graph& graph, const Placement& placement, const EncodingQuestion& question,
                         const Calibration& calibration, const Target& target) {
  SiteEncoding encoding = SiteEncoder(graph, placement, question, calibration, target).encode();
  const Encoding& map = encoding.products;
  if (map.folded ||
      ((question.may_add_offset || !map.shifts()) && (question.may_add_factor || !map.scales())))
    return encoding;
  EncodingQuestion plainer = question;
  if (map.shifts()) {
    plainer.setting.centring = Centring::None;
  } else {
    plainer.setting.smoothing = 0;
  }
  return encode_site(graph, placement, plainer, calibration, target);
}

}  // namespace octavo::quantization
