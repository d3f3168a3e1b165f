#include "expr/loops.h"

#include <algorithm>
#include <numeric>
#include <set>

namespace octavo::expr {
namespace {

constexpr int kMostAxesOfAKind = 16;
// Vector loads need it.
constexpr size_t kScratchAlignment = 256;

bool is_inner(int id) { return id >= kFirstInnerAxis; }
Shape& extents_beside(Region& region, int id) { return is_inner(id) ? region.inner : region.outer; }
int64_t& extent_of(Region& region, int id) { return extents_beside(region, id)[id % kFirstInnerAxis]; }

// Gives an axis another extent. `old_position` makes the position that it had of the one that it has.
template <class Map>
void reshape_axis(Region& region, int id, int64_t extent, const Map& old_position) {
  extent_of(region, id) = extent;
  region.rewrite(Rewriter::substituting({{id, old_position(axis(id, extent))}}));
}

struct Cut {
  int axis;
  int64_t minor_extent;
};

std::optional<Cut> find_cut(const Region& region, Axes axes) {
  std::optional<Cut> cut;
  for_each_term(region.roots(), [&](const Expr& term) {
    const bool divides = term->type == Type::Integer && (term->op == Opcode::Div || term->op == Opcode::Mod);
    if (cut || !divides || !term[1].is_constant() || term[1]->integer <= 1) return;
    const Linear dividend(term[0]);
    for (size_t i = 0; i < dividend.terms.size() && !cut; ++i) {
      const Expr& part = dividend.terms[i];
      if (part->op != Opcode::Axis || !(part->axes & axes)) continue;
      const int id = static_cast<int>(part->integer);
      const int64_t period = term[1]->integer / std::gcd(term[1]->integer, dividend.factors[i]);
      const bool has_room = std::ssize(is_inner(id) ? region.inner : region.outer) < kMostAxesOfAKind;
      if (has_room && period > 1 && period < region.extent(id) && region.extent(id) % period == 0)
        cut = Cut{id, period};
    }
  });
  return cut;
}

// Numbers the axes of one kind in the order of their strides in `offsets`, and drops those of one position.
void sort_axes(Region& region, int first, const std::vector<Expr>& offsets) {
  Shape& extents = extents_beside(region, first);
  std::vector<int> order;
  for (int i = 0; i < std::ssize(extents); ++i) {
    if (extents[i] > 1) order.push_back(first + i);
  }
  std::ranges::stable_sort(order, std::greater(), [&](int id) {
    for (const Expr& offset : offsets) {
      if (const int64_t stride = stride_along(offset, id)) return stride;
    }
    return INT64_MAX;
  });
  std::unordered_map<int, Expr> renamed;
  Shape sorted;
  for (const int id : order) {
    const int place = first + static_cast<int>(sorted.size());
    if (place != id) renamed.emplace(id, axis(place, extents[id - first]));
    sorted.push_back(extents[id - first]);
  }
  extents = std::move(sorted);
  if (!renamed.empty()) region.rewrite(Rewriter::substituting(std::move(renamed)));
}

void sort_axes(Region& region) {
  std::vector<Expr> offsets;
  if (const auto load = region.inner.empty() ? std::nullopt : heaviest_load(region, kInnerAxes))
    offsets.push_back((*load)[0]);
  for (const Store& store : region.stores) offsets.push_back(store.offset);
  sort_axes(region, 0, offsets);
  sort_axes(region, kFirstInnerAxis, offsets);
}

// Whether the two are only ever used as the digits of one number.
bool can_join(const Region& region, int major, int minor) {
  const auto is_either = [&](const Expr& term) {
    return term->op == Opcode::Axis && (term->integer == major || term->integer == minor);
  };
  const std::vector<Expr> roots = region.roots();
  bool joins = std::ranges::none_of(roots, is_either);
  for_each_term(roots, [&](const Expr& term) {
    int64_t major_factor = 0, minor_factor = 0;
    for (size_t i = 0; i < term->operands.size(); ++i) {
      if (!is_either(term[i])) continue;
      joins = joins && term->op == Opcode::Sum;
      if (joins) (term[i]->integer == major ? major_factor : minor_factor) = term->factors[i];
    }
    joins = joins && major_factor == wrapping_product(minor_factor, region.extent(minor));
  });
  return joins;
}

void join_axes(Region& region) {
  for (const int major : region.axes()) {
    const int minor = major + 1;
    if (minor % kFirstInnerAxis >= std::ssize(extents_beside(region, major)) ||
        !can_join(region, major, minor))
      continue;
    const int64_t extent = extent_of(region, minor) *= std::exchange(extent_of(region, major), 1);
    region.rewrite(Rewriter::substituting({{major, 0}, {minor, axis(minor, extent)}}));
  }
}

// The positions along an axis at which some condition on it alone changes, and both its ends.
std::set<int64_t> seams_of(const Region& region, int id) {
  std::set<int64_t> seams{0, region.outer[id]};
  for (const Expr& less : region.terms(Opcode::Less)) {
    if (less->type == Type::Float || less->axes != only_axis(id) || !less[1].is_constant()) continue;
    const auto stride = exact_stride_along(less[0], id);
    if (stride == 1 || stride == -1) seams.insert(stride == 1 ? less[1]->integer : 1 - less[1]->integer);
  }
  std::erase_if(seams, [&](int64_t seam) { return seam < 0 || seam > region.outer[id]; });
  return seams;
}

class ReductionSplitter {
 public:
  ReductionSplitter(Region region, int64_t pieces, bool is_for_tiles)
      : rest_(std::move(region)),
        is_for_tiles_(is_for_tiles),
        run_(is_for_tiles && has_interleaved_rows(rest_) ? rest_.inner.back() : 1) {
    // An exact share keeps the loads of a piece in whole vectors.
    const int64_t extent = rest_.inner[0], wanted = std::min(pieces, extent);
    pieces_ = wanted;
    while (extent % pieces_ != 0) --pieces_;
    share_ = ceil_div(extent, 4 * pieces_ < wanted ? wanted : pieces_);
    pieces_ = ceil_div(extent, share_);
  }

  Phases split() && {
    const auto is_per_element = [](const Store& store) { return (store.offset->axes & kInnerAxes) != 0; };
    for (auto passes = reduction_passes(rest_); !passes.empty(); passes = reduction_passes(rest_)) {
      const ExprMap<Expr> totals = add_partial_reductions(passes[0]);
      if (passes.size() == 1 && std::ranges::none_of(rest_.stores, is_per_element)) {
        replace(totals);
        add({rest_.outer, {pieces_, run_}, rest_.stores});
        return std::move(phases_);
      }
      replace(add_totals(passes[0], totals));
    }
    Region per_row{rest_.outer}, per_element{rest_.outer};
    std::unordered_map<int, Expr> made_outer;
    for (int i = 0; i < std::ssize(rest_.inner); ++i) {
      made_outer.emplace(kFirstInnerAxis + i,
                         axis(static_cast<int>(per_element.outer.size()), rest_.inner[i]));
      per_element.outer.push_back(rest_.inner[i]);
    }
    for (const Store& store : rest_.stores)
      (is_per_element(store) ? per_element : per_row).stores.push_back(store);
    per_element.rewrite(Rewriter::substituting(std::move(made_outer)));
    add(std::move(per_row));
    tabulate_invariants(per_element);
    add(std::move(per_element));
    return std::move(phases_);
  }

 private:
  Expr row() const { return flatten(every_position(rest_.outer), rest_.outer); }

  // Returns, for each reduction, one that combines its pieces.
  ExprMap<Expr> add_partial_reductions(const std::vector<Expr>& reductions) {
    const int64_t rows = rest_.rows(), extent = rest_.inner[0];
    const Expr piece = axis(static_cast<int>(rest_.outer.size()), pieces_),
               position = piece * share_ + axis(kFirstInnerAxis, share_);
    Region partial{rest_.outer, rest_.inner};
    partial.outer.push_back(pieces_);
    partial.inner[0] = share_;
    std::unordered_map<int, Expr> moved{{kFirstInnerAxis, min(position, extent - 1)}};
    const Expr place = axis(static_cast<int>(partial.outer.size()), run_);
    if (run_ > 1) {
      partial.outer.push_back(run_), partial.inner.pop_back();
      moved.emplace(kFirstInnerAxis + partial.inner.size(), place);
    }
    Rewriter in_piece = Rewriter::substituting(std::move(moved));
    const auto offset = [&](const Expr& of_piece, const Expr& in_run) {
      return (of_piece * rows + row()) * run_ + in_run;
    };
    ExprMap<Expr> totals;
    for (const Expr& reduction : reductions) {
      const Memory partials = scratch(reduction->type, pieces_ * rows * run_);
      const Expr body =
          select(position < extent, in_piece(reduction[0]), identity_of(reduction->reducer, reduction->type));
      partial.stores.push_back({partials, offset(piece, place), with_operands(reduction, {body})});
      const Expr part =
          load(partials, offset(axis(kFirstInnerAxis, pieces_), axis(kFirstInnerAxis + 1, run_)));
      totals.emplace(reduction, with_operands(reduction, {part}));
    }
    tabulate_invariants(partial);
    add(std::move(partial));
    return totals;
  }

  // A phase has the rows' axes first, and that of a run last. A term of the row alone would keep the two from
  // being joined, so the tables have an entry for each position of both.
  void tabulate_invariants(Region& phase) {
    if (!is_for_tiles_) return;
    const Expr place = axis(static_cast<int>(phase.outer.size()) - 1, run_), offset = row() * run_ + place;
    const Axes kept = offset->axes;
    Region tables{rest_.outer};
    tables.outer.resize(phase.outer.size(), 1);
    tables.outer.back() = run_;
    phase.rewrite(Rewriter([&](const Expr& term, Rewriter&) -> std::optional<Expr> {
      if (term->type != Type::Float || term->has_reductions || term->axes == 0 || (term->axes & ~kept))
        return std::nullopt;
      tables.stores.push_back({scratch(Type::Float, rest_.rows() * run_), offset, term});
      return load(tables.stores.back().memory, offset);
    }));
    add(std::move(tables));
  }

  // Returns, for each reduction, a load of its total.
  ExprMap<Expr> add_totals(const std::vector<Expr>& reductions, const ExprMap<Expr>& totals) {
    Region region{rest_.outer, {pieces_, run_}};
    ExprMap<Expr> loads;
    for (const Expr& reduction : reductions) {
      region.stores.push_back({scratch(reduction->type, rest_.rows()), row(), totals.at(reduction)});
      loads.emplace(reduction, load(region.stores.back().memory, row()));
    }
    add(std::move(region));
    return loads;
  }

  void replace(const ExprMap<Expr>& replacements) {
    rest_.rewrite(Rewriter([&](const Expr& term, Rewriter&) {
      const auto found = replacements.find(term);
      return found == replacements.end() ? std::nullopt : std::optional(found->second);
    }));
  }

  Memory scratch(Type type, int64_t count) {
    const Memory memory{Memory::Kind::Scratch, static_cast<int64_t>(phases_.scratch_bytes),
                        type == Type::Float ? DType::Float32 : DType::Int64};
    phases_.scratch_bytes += round_up(count * size_of(memory.type), kScratchAlignment);
    return memory;
  }

  void add(Region region) {
    if (!region.stores.empty()) phases_.regions.push_back(with_simple_loops(std::move(region)));
  }

  Region rest_;
  bool is_for_tiles_;
  // Above 1, the positions along the last inner axis, which are then pieces too.
  int64_t run_;
  int64_t pieces_ = 1, share_ = 1;
  Phases phases_;
};

}  // namespace

void split_divided_axes(Region& region, Axes axes) {
  while (const auto cut = find_cut(region, axes)) {
    Shape& extents = extents_beside(region, cut->axis);
    const Expr minor = axis((is_inner(cut->axis) ? kFirstInnerAxis : 0) + static_cast<int>(extents.size()),
                            cut->minor_extent);
    extents.push_back(cut->minor_extent);
    reshape_axis(region, cut->axis, region.extent(cut->axis) / cut->minor_extent,
                 [&](const Expr& major) { return major * cut->minor_extent + minor; });
  }
}

Region with_simple_loops(Region region) {
  split_divided_axes(region, kOuterAxes | kInnerAxes);
  sort_axes(region);
  join_axes(region);
  sort_axes(region);
  return region;
}

Region with_choices_unrolled(Region region) {
  constexpr int64_t kMostPositions = 4;
  const int id = static_cast<int>(region.outer.size()) - 1;
  if (id < 1 || !region.inner.empty() || region.outer[id] > kMostPositions) return region;
  const auto is_tested_by = [&](Opcode op) {
    return std::ranges::any_of(region.terms(op),
                               [&](const Expr& term) { return term->axes == only_axis(id); });
  };
  if (!is_tested_by(Opcode::Less) && !is_tested_by(Opcode::Equal)) return region;

  std::vector<Store> stores;
  for (int64_t position = 0; position < region.outer[id]; ++position) {
    Region one = region;
    one.rewrite(Rewriter::substituting({{id, position}}));
    for (size_t i = 0; i < one.stores.size(); ++i) {
      if (position == 0 || (region.stores[i].offset->axes & only_axis(id))) stores.push_back(one.stores[i]);
    }
  }
  region.outer.pop_back();
  region.stores = std::move(stores);
  return with_simple_loops(std::move(region));
}

std::vector<Region> split_at_seams(const Region& region, size_t most_pieces) {
  std::vector<Region> pieces{region};
  for (int id = 0; id < std::ssize(region.outer); ++id) {
    std::vector<Region> finer;
    for (const Region& piece : pieces) {
      const std::set<int64_t> seams = seams_of(piece, id);
      for (auto first = seams.begin(), end = std::next(first); end != seams.end(); first = end++) {
        finer.push_back(piece);
        if (seams.size() > 2)
          reshape_axis(finer.back(), id, *end - *first,
                       [&](const Expr& position) { return position + *first; });
      }
    }
    if (finer.size() <= most_pieces) pieces = std::move(finer);
  }
  return pieces;
}

Phases split_reductions(const Region& region, int64_t pieces) {
  if (region.inner.empty() || pieces < 2) return {{region}};
  return ReductionSplitter(region, pieces, false).split();
}

bool has_interleaved_rows(const Region& region) {
  // A longer run is a good loop as it is, and few runs would leave as many partial results as elements.
  constexpr int64_t kLongestRun = 64, kLeastRuns = 8;
  if (region.outer.empty() || region.inner.size() < 2 || region.inner.back() > kLongestRun ||
      region.row_length() < kLeastRuns * region.inner.back())
    return false;
  const auto load = heaviest_load(region, kInnerAxes);
  return load && exact_stride_along((*load)[0], region.axes().back()) == 1 &&
         exact_stride_along((*load)[0], static_cast<int>(region.outer.size()) - 1) == region.inner.back();
}

Phases split_reductions_for_tiles(const Region& region, int64_t pieces) {
  return ReductionSplitter(region, pieces, true).split();
}

}  // namespace octavo::expr
