#pragma once

#include <compare>
#include <map>
#include <set>
#include <string>

#include "calibrate/range_method.h"

namespace octavo::quantization {

/// How one site is mapped onto 8 bits.
struct SiteSetting {
  enum class Centring {
    None,
    /// Use the whole 8-bit range for one-sided values, where that needs no extra node.
    Free,
    /// Also take each channel's own offset away, with extra nodes where they are needed.
    Full,
  };

  calibrate::RangeMethod method;
  /// From 0 for none to 1, which gives every channel the same range.
  float smoothing = 0;
  Centring centring = Centring::None;

  auto operator<=>(const SiteSetting&) const = default;
  std::string name() const;
};

struct WeightSetting {
  bool clipping = false;
  bool compensated_rounding = false;

  auto operator<=>(const WeightSetting&) const = default;
};

/// Every choice that turns a placement and its statistics into a model.
struct Recipe {
  SiteSetting sites;
  /// Exceptions, by site.
  std::map<size_t, SiteSetting> refined;
  /// Whether centring may move a channel by part of a step, to round its most common values best.
  bool fine_centring = false;
  WeightSetting weights;
  /// For the mean errors of rounding the weights, and of rounding the activations.
  bool bias_correction = false, activation_correction = false;
  /// Products that stay in float, with the reason.
  std::map<size_t, std::string> in_float;
  /// The embedding tables that are INT8.
  std::set<size_t> tables;

  const SiteSetting& setting_of(size_t site) const {
    return refined.contains(site) ? refined.at(site) : sites;
  }
  void set(size_t site, const SiteSetting& setting);
  bool operator==(const Recipe&) const = default;
  std::string name() const;
};

}  // namespace octavo::quantization
