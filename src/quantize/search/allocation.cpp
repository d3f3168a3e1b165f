#include "quantize/search/allocation.h"

#include <algorithm>

#include "base/log.h"
#include "base/progress.h"

namespace octavo::quantization {
namespace {

constexpr const char* kBoughtReason =
    "the outputs were short of good, and float gains most for its time here";
// As a share of the plain file's time. Less than this is not worth a measurement.
constexpr double kNoticeableTime = 0.001;
// A float layer makes the file larger, and may cost other runtimes more than it costs Octavo. So it must
// remove this share of the loss, and as large a share as it adds to the time.
constexpr double kLeastFloatGain = 0.005;

Recipe with_sites(Recipe recipe, std::span<const size_t> sites, const Recipe& from) {
  for (const size_t site : sites) recipe.set(site, from.setting_of(site));
  return recipe;
}

}  // namespace

Allocation::Allocation(const Placement& placement, Pricer& pricer, const HarmMeter& meter, Recipe searched,
                       std::span<const Harm> harms, const Choices& choices)
    : placement_(placement),
      pricer_(pricer),
      searched_(std::move(searched)),
      good_share_(choices.good_share),
      least_map_rate_(choices.least_map_rate) {
  lean_.sites = choices.lean.value_or(searched_.sites);
  for (const Harm& harm : harms) searched_loss_ += harm.loss;
  const double searched_ms = pricer_.ms(searched_);
  Progress progress("Pricing the layers", std::ssize(harms));
  for (const Harm& harm : harms) {
    std::vector<Option> options;
    std::vector<size_t> sites =
        choices.lean ? costly_sites(harm.products, searched_ms) : std::vector<size_t>();
    if (!sites.empty()) {
      const Recipe lean = with_sites(searched_, sites, lean_);
      options.push_back({Level::Lean, lean_loss(meter, harm, sites, lean), pricer_.ms(lean) - searched_ms});
    }
    options.push_back({Level::Mapped, harm.loss, 0});
    // The bar falls with the loss, which a few float layers seldom cut to under a half.
    if (good_share_ < 1 && options[0].loss > kLeastFloatGain / 2 * searched_loss_)
      options.push_back(
          {Level::Float, 0, pricer_.ms(with_in_float(searched_, harm.products, "")) - searched_ms});
    for (const Option& option : options) {
      if (option.level == Level::Mapped) continue;
      log_verbose("{:+6.1f}% of the loss for {:+.2f}% of the time: {} {}",
                  100 * (option.loss - harm.loss) / searched_loss_, 100 * option.ms / pricer_.plain_ms(),
                  placement_.products[harm.products[0]].name,
                  option.level == Level::Lean ? "lean" : "in float");
    }
    groups_.push_back({harm.products, std::move(sites), std::move(options)});
    progress.advance();
  }
}

// What the writers of the sites lose with the maps is charged to the group, since its choice decides that.
double Allocation::lean_loss(const HarmMeter& meter, const Harm& harm, std::span<const size_t> sites,
                             const Recipe& lean) const {
  std::vector<size_t> products = harm.products;
  for (const size_t site : sites) {
    for (const size_t writer : placement_.writers_following(site)) {
      if (!searched_.in_float.contains(writer) && std::ranges::count(products, writer) == 0)
        products.push_back(writer);
    }
  }
  const double loss = meter.score_of(lean, products).loss();
  if (products == harm.products) return loss;
  return std::max(harm.loss + loss - meter.score_of(searched_, products).loss(), 0.0);
}

// A map that costs nothing stays, whatever happens to the others of its group.
std::vector<size_t> Allocation::costly_sites(std::span<const size_t> products, double searched_ms) const {
  std::vector<size_t> sites;
  for (const size_t product : products) {
    const size_t site = placement_.products[product].site;
    if (searched_.setting_of(site) != lean_.sites && std::ranges::count(sites, site) == 0)
      sites.push_back(site);
  }
  const auto are_free = [&](std::span<const size_t> some) {
    return searched_ms - pricer_.ms(with_sites(searched_, some, lean_)) <=
           kNoticeableTime * pricer_.plain_ms();
  };
  if (sites.empty() || are_free(sites)) return {};
  if (sites.size() > 1) std::erase_if(sites, [&](size_t site) { return are_free({&site, 1}); });
  return sites;
}

// Where two groups read one site, it keeps its map if either has paid for that.
Recipe Allocation::recipe() const {
  Recipe result = searched_;
  for (const Level level : {Level::Lean, Level::Mapped, Level::Float}) {
    for (const Group& group : groups_) {
      if (group.options[group.chosen].level != level) continue;
      result = level == Level::Float ? with_in_float(std::move(result), group.products, kBoughtReason)
                                     : with_sites(std::move(result), group.costly_sites,
                                                  level == Level::Lean ? lean_ : searched_);
    }
  }
  return result;
}

double Allocation::loss() const {
  double total = 0;
  for (const Group& group : groups_) total += group.options[group.chosen].loss;
  return total;
}

std::optional<Allocation::Move> Allocation::best_move(double spare_ms) {
  const auto macs_of = [&](const Group& group) {
    int64_t macs = 0;
    for (const size_t id : group.products) macs += placement_.products[id].macs;
    return macs;
  };
  // However cheap float is on this device, the user asked for an INT8 model.
  int64_t spare_macs = 0;
  for (const Group& group : groups_)
    spare_macs += group.options[group.chosen].level == Level::Float ? -macs_of(group) : macs_of(group);
  const double now = loss(), plain_ms = pricer_.plain_ms();

  std::optional<Move> best;
  double best_rate = 0;
  for (Group& group : groups_) {
    const Option& current = group.options[group.chosen];
    for (size_t i = group.chosen + 1; i < group.options.size(); ++i) {
      const Option& option = group.options[i];
      const double gain = current.loss - option.loss, ms = option.ms - current.ms;
      // Neighbours in float spare each other a conversion, so the price may yet prove lower.
      if (option.is_too_slow || ms > 2 * std::max(spare_ms, 0.0)) continue;
      if (option.level == Level::Float &&
          (now <= good_share_ * searched_loss_ || 2 * macs_of(group) > spare_macs ||
           gain < now * std::max(kLeastFloatGain, ms / plain_ms)))
        continue;
      if (option.level == Level::Mapped && gain < least_map_rate_ * now * ms / plain_ms) continue;
      if (const double rate = gain / std::max(ms, kNoticeableTime * plain_ms); rate > best_rate) {
        best = {&group, i};
        best_rate = rate;
      }
    }
  }
  return best;
}

Recipe Allocation::spend(double most_ms, double enough_share) {
  for (Group& group : groups_) {
    for (Option& option : group.options) option.is_too_slow = false;
  }
  double ms = pricer_.ms(recipe());
  while (loss() > enough_share * searched_loss_) {
    const std::optional<Move> move = best_move(most_ms - ms);
    if (!move) break;
    // Prices do not quite add up, so each step is priced as a whole.
    const size_t before = std::exchange(move->group->chosen, move->option);
    if (const double after = pricer_.ms(recipe()); after <= std::max(most_ms, ms)) {
      ms = after;
    } else {
      move->group->chosen = before;
      move->group->options[move->option].is_too_slow = true;
    }
  }
  log_verbose("{:.0f}% of the loss is foreseen at {:.4g} ms", 100 * loss() / searched_loss_, ms);
  return recipe();
}

}  // namespace octavo::quantization
