#include "backends/cuda/region/schedule.h"

#include <algorithm>
#include <bit>
#include <deque>
#include <map>
#include <set>

#include "tensor/shape.h"

namespace octavo::cuda {
namespace {

using expr::Expr;
using expr::Region;

constexpr int64_t kVectorBytes = 16;
// The instructions of one thread, past which its lanes and rounds spill registers and compile slowly.
constexpr int64_t kMostThreadCost = 2400;

/// By axis; one that is left out has one lane.
using Lanes = std::map<int, int64_t>;

int64_t lane_count(const Lanes& lanes) {
  int64_t count = 1;
  for (const auto& [axis, along] : lanes) count *= along;
  return count;
}

int64_t bytes_of(const expr::Memory& memory) { return static_cast<int64_t>(size_of(memory.type)); }

int64_t power_of_two_from(int64_t least) { return static_cast<int64_t>(std::bit_ceil<uint64_t>(least)); }

// At most `most` lanes that are neighbours at `offset`. They divide their axes, so that no vector is cut
// short.
Lanes lanes_along(const Region& region, const Expr& offset, int64_t most) {
  Lanes lanes;
  const std::vector<int> axes = region.axes();
  for (int64_t covered = 1; covered < most;) {
    const auto next = std::find_if(axes.rbegin(), axes.rend(), [&](int id) {
      return !lanes.contains(id) && stride_along(offset, id) == covered;
    });
    if (next == axes.rend()) break;
    const int64_t extent = region.extent(*next);
    // The three channels of a picture are taken together, though they are no vector.
    const int64_t along = extent == 3 && covered == 1 ? 3 : std::min(extent & -extent, most / covered);
    lanes[*next] = along;
    covered *= along;
    if (along < extent || along == 3) break;
  }
  return lanes;
}

// One digit of the number that tells a thread where it works.
struct Digit {
  int axis;
  int64_t count, weight;
};

// Leaves `digit` counting tiles of equal widths of at most `most`, and returns the digit within a tile.
Digit split_off(Digit& digit, int64_t most) {
  const int64_t tiles = ceil_div(digit.count, most), width = ceil_div(digit.count, tiles);
  digit = {digit.axis, tiles, width};
  return {digit.axis, width, 1};
}

class Scheduler {
 public:
  explicit Scheduler(const Region& region)
      : region_(region), cost_(std::max<int64_t>(expr::cost_of(region.roots()), 1)) {}

  Schedule schedule() && {
    region_.terms(expr::Opcode::Reduce).empty() && region_.inner.empty() ? plan_map() : plan_reduction();
    expand_lanes();
    return std::move(schedule_);
  }

  // How many items each thread of a reduction takes, and how many threads there are.
  std::pair<int64_t, int64_t> reduction_load() && {
    plan_reduction();
    return {ceil_div(count_of(item_digits_), schedule_.group), count_of(row_digits_) * schedule_.group};
  }

 private:
  static int64_t count_of(const std::vector<Digit>& digits) {
    int64_t count = 1;
    for (const Digit& digit : digits) count *= digit.count;
    return count;
  }

  int64_t lanes_on(int axis) const { return lanes_.contains(axis) ? lanes_.at(axis) : 1; }
  int64_t steps_on(int axis) const { return region_.extent(axis) / lanes_on(axis); }
  int64_t affordable_lanes() const {
    return static_cast<int64_t>(std::bit_floor<uint64_t>(std::max<int64_t>(kMostThreadCost / cost_, 1)));
  }

  int64_t loaded_memories() const {
    std::vector<expr::Memory> memories;
    for (const Expr& load : region_.terms(expr::Opcode::Load)) {
      if (std::ranges::count(memories, load->memory) == 0) memories.push_back(load->memory);
    }
    return std::ssize(memories);
  }

  std::vector<Digit> digits_of(expr::Axes axes) const {
    std::vector<Digit> digits;
    for (const int id : region_.axes()) {
      if (axes & expr::only_axis(id) && steps_on(id) > 1) digits.push_back({id, steps_on(id), 1});
    }
    return digits;
  }

  void plan_map() {
    const auto load = heaviest_load(region_);
    const int64_t load_bytes = load ? bytes_of((*load)->memory) : 1;
    int64_t store_bytes = 1;
    for (const expr::Store& store : region_.stores)
      store_bytes = std::max(store_bytes, bytes_of(store.memory));
    // Stores fill whole sectors at once. Loads may take two vectors, since the cache joins them.
    const int64_t most =
        std::min({kVectorBytes / store_bytes, 2 * kVectorBytes / load_bytes, affordable_lanes()});
    const Expr& offset = region_.stores[0].offset;
    lanes_ = lanes_along(region_, offset, most);
    item_digits_ = digits_of(expr::kOuterAxes);
    if (load && transposes((*load)[0])) {
      lanes_ = lanes_along(region_, offset, std::min<int64_t>(most, 8));
      const int64_t square = std::min<int64_t>(store_bytes + load_bytes <= 4 ? 64 : 32, affordable_lanes());
      Lanes across =
          lanes_along(region_, (*load)[0],
                      std::min(kVectorBytes / load_bytes, power_of_two_from(square / lane_count(lanes_))));
      const int64_t load_run = lane_count(across) * load_bytes, store_run = lane_count(lanes_) * store_bytes;
      lanes_.merge(across);
      tile_threads(*load, load_run, store_run);
      if (schedule_.tile) return;
    }
    // Memory's latency is hidden once each thread has about 32 bytes on their way.
    const int64_t lanes = lane_count(lanes_);
    schedule_.rounds = static_cast<int>(std::clamp<int64_t>(
        std::min(32 / (lanes * load_bytes), kMostThreadCost / 4 / (lanes * cost_)), 1, 4));
  }

  bool transposes(const Expr& offset) const {
    const int last = static_cast<int>(region_.outer.size()) - 1;
    if (last < 1 || stride_along(offset, last) <= 1 || 4 * region_.positions_of(offset) < region_.rows())
      return false;
    return std::ranges::any_of(region_.axes(), [&](int id) { return stride_along(offset, id) == 1; });
  }

  // Orders the threads so that a warp covers whole sectors both of what it stores and of what it loads. The
  // runs are the neighbouring bytes that one thread moves.
  void tile_threads(const Expr& load, int64_t load_run, int64_t store_run) {
    item_digits_ = digits_of(expr::kOuterAxes);
    if (item_digits_.empty()) return;
    const auto source = std::ranges::min_element(item_digits_, {}, [&](const Digit& digit) {
      return static_cast<uint64_t>(stride_along(load[0], digit.axis) - 1);
    });
    if (source == item_digits_.end() - 1) return;
    if (store_run <= 4 && load_run >= 16 && source->count >= 8)
      return tile_blocks(load->memory, source - item_digits_.begin(), store_run);
    // The cache joins short loads, but a short store costs a whole transaction: stores get a line each.
    const int64_t storing =
        std::clamp<int64_t>(128 / store_run, load_run > 4 ? 8 : 4, load_run > 4 ? 32 : 16);
    const Digit along_store = split_off(item_digits_.back(), storing), along_load = split_off(*source, 32);
    item_digits_.insert(item_digits_.end(), {along_load, along_store});
  }

  // A warp that stored a whole line of single elements would load from as many lines as it has threads.
  void tile_blocks(const expr::Memory& memory, ptrdiff_t source, int64_t store_run) {
    // On an H100, tiles of half this size lose a quarter of the rate.
    constexpr int64_t kTileBytes = 16384, kStoreBytes = 256;
    const int64_t lanes = lane_count(lanes_);
    const int64_t rounds =
        std::clamp<int64_t>(std::min(kTileBytes / (lanes * bytes_of(memory)) / schedule_.threads,
                                     kMostThreadCost / (lanes * cost_)),
                            1, 16);
    const int64_t items = rounds * schedule_.threads;
    const Digit along_store = split_off(item_digits_.back(), std::min(kStoreBytes / store_run, items / 16));
    const Digit along_load = split_off(item_digits_[source], items / along_store.count);
    // Tiles share the sectors at their ends, so a few along the load run together, while those are in L2.
    if (const auto tiles = item_digits_.begin() + source; tiles->count <= 64)
      std::rotate(tiles, tiles + 1, item_digits_.end() - 1);
    item_digits_.insert(item_digits_.end(), {along_load, along_store});
    schedule_.tile = {memory, static_cast<int>(along_load.count), static_cast<int>(along_store.count)};
    schedule_.rounds = ceil_div(schedule_.block_items(), schedule_.threads);
  }

  void plan_reduction() {
    const auto load = heaviest_load(region_, expr::kInnerAxes);
    const int64_t load_bytes = load ? bytes_of((*load)->memory) : 4;
    if (load)
      lanes_ = lanes_along(region_, (*load)[0],
                           std::min({kVectorBytes / load_bytes, int64_t{8}, affordable_lanes()}));
    row_digits_ = digits_of(expr::kOuterAxes);
    item_digits_ = digits_of(expr::kInnerAxes);
    const int64_t items = count_of(item_digits_), lanes = lane_count(lanes_);
    const auto stride_of = [&](const std::vector<Digit>& digits) {
      return static_cast<uint64_t>(
          (load && !digits.empty() ? stride_along((*load)[0], digits.back().axis) : 0) - 1);
    };
    // Neighbouring threads must read neighbouring memory, whether that is along a row or across rows.
    const bool across_rows = stride_of(row_digits_) < stride_of(item_digits_);
    const int64_t most_rounds =
        std::clamp<int64_t>(std::min(32 / lanes, kMostThreadCost / (lanes * cost_)), 1, 16);
    int64_t spacing = 1,
            group =
                power_of_two_from(ceil_div(items, std::max<int64_t>(most_rounds / (across_rows ? 1 : 2), 1)));
    if (across_rows) {
      // A cache line at best, and a sector at least.
      const int64_t run_bytes = lanes * load_bytes, least = power_of_two_from(ceil_div(32, run_bytes));
      spacing = std::min(
          {power_of_two_from(128 / run_bytes), int64_t{32}, power_of_two_from(row_digits_.back().count)});
      // A thread that holds many loads has so many registers that only one block of 512 would be resident.
      const int64_t held = ceil_div(items, group) * loaded_memories();
      const int64_t most = held > 32 && group * least <= 256 ? 256 : 512;
      if (group * least <= most) spacing = std::min(spacing, most / group);
      group = std::min(group, most / spacing);
    } else {
      group = std::clamp<int64_t>(group, std::min<int64_t>(8, power_of_two_from(items + 1) / 2),
                                  items <= 512 * most_rounds ? 512 : 1024);
    }
    const int64_t rounds = ceil_div(items, group);
    schedule_.is_map = false;
    schedule_.group = static_cast<int>(group);
    schedule_.spacing = static_cast<int>(spacing);
    schedule_.threads = static_cast<int>(std::max<int64_t>(group * spacing, 128));
    schedule_.rounds = rounds <= most_rounds ? static_cast<int>(rounds) : 0;
  }

  // Gives each axis of the digits its first lane, from the number that they spell.
  void place(const std::vector<Digit>& digits, const Expr& number, std::map<int, Expr>& firsts) {
    Shape counts;
    for (const Digit& digit : digits) counts.push_back(digit.count);
    const expr::Index values = unflatten(number, counts);
    std::map<int, Expr> steps;
    for (size_t i = 0; i < digits.size(); ++i) {
      Expr& step = steps.emplace(digits[i].axis, 0).first->second;
      step = step + values[i] * digits[i].weight;
    }
    for (const auto& [axis, step] : steps) {
      schedule_.is_inside = both(schedule_.is_inside, step < steps_on(axis));
      firsts.insert_or_assign(axis, min(step, steps_on(axis) - 1) * lanes_on(axis));
    }
  }

  // Writes the region out once for each lane. Terms that the lanes share become one, since they are equal.
  void expand_lanes() {
    Region& expanded = schedule_.region = {{count_of(row_digits_)}, {count_of(item_digits_)}};
    std::map<int, Expr> firsts;
    for (const int id : region_.axes()) firsts.emplace(id, 0);
    place(row_digits_, expr::axis(0, schedule_.rows()), firsts);
    place(item_digits_, expr::axis(expr::kFirstInnerAxis, schedule_.items()), firsts);

    // The lanes of inner axes count fastest, so that those of one row are neighbours.
    const int64_t count = lane_count(lanes_);
    int64_t per_row = 1;
    for (const auto& [axis, along] : lanes_) per_row *= axis >= expr::kFirstInnerAxis ? along : 1;
    std::deque<expr::Rewriter> lanes;
    for (int64_t lane = 0; lane < count; ++lane) {
      std::map<int, Expr> positions = firsts;
      int64_t rest = lane;
      for (auto entry = lanes_.rbegin(); entry != lanes_.rend(); rest /= entry++->second)
        positions.at(entry->first) = positions.at(entry->first) + rest % entry->second;
      lanes.emplace_back([&lanes, positions, first = lane - lane % per_row, per_row](
                             const Expr& term, expr::Rewriter&) -> std::optional<Expr> {
        if (term->op == expr::Opcode::Axis) return positions.at(static_cast<int>(term->integer));
        if (term->op != expr::Opcode::Reduce) return std::nullopt;
        Expr joined = lanes[first](term[0]);
        for (int64_t i = 1; i < per_row; ++i)
          joined = expr::apply(term->reducer, {joined, lanes[first + i](term[0])});
        return with_operands(term, {joined});
      });
    }
    for (const expr::Store& store : region_.stores) {
      const int64_t step = store.offset->axes & expr::kInnerAxes ? 1 : per_row;
      for (int64_t lane = 0; lane < count; lane += step)
        expanded.stores.push_back({store.memory, lanes[lane](store.offset), lanes[lane](store.value)});
    }
  }

  const Region& region_;
  int64_t cost_;
  Lanes lanes_;
  /// The most significant first.
  std::vector<Digit> row_digits_, item_digits_;
  Schedule schedule_;
};

int64_t pieces_for(const Region& region) {
  // About what the largest GPUs hold at once. It is fixed, so that sums do not depend on the GPU.
  constexpr int64_t kWantedThreads = 1 << 18, kLeastRounds = 8;
  if (region.inner.empty()) return 1;
  const auto [rounds, threads] = Scheduler(region).reduction_load();
  const int64_t pieces = std::min(rounds / kLeastRounds, kWantedThreads / threads);
  return pieces >= 4 ? pieces : 1;
}

}  // namespace

Schedule schedule_region(const Region& region) { return Scheduler(region).schedule(); }

int64_t joined_tensors(const Region& region) {
  std::set<int64_t> tensors;
  for (const Expr& load : region.terms(expr::Opcode::Load)) {
    if (!load[1].is(1) && load->memory.kind == expr::Memory::Kind::Tensor) tensors.insert(load->memory.id);
  }
  return std::ssize(tensors);
}

expr::Phases kernel_regions(const Region& region, Seams seams) {
  expr::Phases all;
  if (region.stores.empty()) return all;
  for (Region& part : seams == Seams::Cut ? split_at_seams(region, SIZE_MAX) : std::vector{region}) {
    part = with_simple_loops(std::move(part));
    expr::Phases phases = split_reductions(part, pieces_for(part));
    std::ranges::move(phases.regions, std::back_inserter(all.regions));
    all.scratch_bytes = std::max(all.scratch_bytes, phases.scratch_bytes);
  }
  return all;
}

}  // namespace octavo::cuda
