#include "expr/region.h"

#include <algorithm>

#include "expr/loops.h"
#include "tensor/shape.h"

namespace octavo::expr {
namespace {

// While its body is being written, a reduction runs over an axis of its own, from this number on.
constexpr int kFirstOpenAxis = 48;
constexpr Axes kOpenAxes = ~(kOuterAxes | kInnerAxes);
// Enough for a 4x4 window, or for the points of deformable attention.
constexpr int64_t kLongestSpelledOut = 16;

class OpenAxis {
 public:
  OpenAxis() : id(kFirstOpenAxis + depth()++) {}
  OpenAxis(const OpenAxis&) = delete;
  OpenAxis& operator=(const OpenAxis&) = delete;
  ~OpenAxis() { --depth(); }

  const int id;

 private:
  static int& depth() {
    thread_local int open = 0;
    return open;
  }
};

bool is_transcendental(Opcode op) {
  using enum Opcode;
  constexpr std::array kFunctions{Acos, Asin,  Atan,    Cos, Erf, Exp,  Expm1,
                                  Log,  Log1p, Sigmoid, Sin, Tan, Tanh, Pow};
  return std::ranges::count(kFunctions, op) > 0;
}

// For each reduction, the longest run of reductions that it needs first.
int passes_before(const Expr& term, ExprMap<int>& known) {
  if (!term->has_reductions) return 0;
  if (const auto found = known.find(term); found != known.end()) return found->second;
  int passes = 0;
  for (const Expr& operand : term->operands)
    passes = std::max(passes, passes_before(operand, known) + (operand->op == Opcode::Reduce ? 1 : 0));
  return known[term] = passes;
}

}  // namespace

int64_t Region::rows() const { return element_count(outer); }

int64_t Region::row_length() const { return element_count(inner); }

int64_t Region::extent(int axis) const {
  return axis < kFirstInnerAxis ? outer[axis] : inner[axis - kFirstInnerAxis];
}

std::vector<int> Region::axes() const {
  std::vector<int> all;
  all.reserve(outer.size() + inner.size());
  for (int i = 0; i < std::ssize(outer); ++i) all.push_back(i);
  for (int i = 0; i < std::ssize(inner); ++i) all.push_back(kFirstInnerAxis + i);
  return all;
}

std::vector<Expr> Region::roots() const {
  std::vector<Expr> all;
  for (const Store& store : stores) all.insert(all.end(), {store.offset, store.value});
  return all;
}

std::vector<Expr> Region::terms(Opcode op) const {
  std::vector<Expr> found;
  for_each_term(roots(), [&](const Expr& term) {
    if (term->op == op) found.push_back(term);
  });
  return found;
}

int64_t Region::positions_of(const Expr& term) const {
  int64_t count = 1;
  for (const int id : axes()) count *= term->axes & only_axis(id) ? extent(id) : 1;
  return count;
}

void Region::rewrite(Rewriter rewriter) {
  for (Store& store : stores) store.offset = rewriter(store.offset), store.value = rewriter(store.value);
}

Expr identity_of(Opcode op, Type type) {
  if (op == Opcode::Add || op == Opcode::Mul) return converted(op == Opcode::Mul ? 1 : 0, type);
  if (type == Type::Float) return op == Opcode::Min ? HUGE_VAL : -HUGE_VAL;
  return op == Opcode::Min ? INT64_MAX : INT64_MIN;
}

Expr reduce(Opcode op, const Shape& shape, const std::function<Expr(const Index&)>& body, Short form) {
  const int64_t length = element_count(shape);
  if (length <= (form == Short::SpelledOut ? kLongestSpelledOut : 1)) {
    Expr total = body(unflatten(0, shape));
    for (int64_t i = 1; i < length; ++i) total = apply(op, {total, body(unflatten(i, shape))});
    return total;
  }
  const OpenAxis open;
  const Expr value = Rewriter::substituting({{open.id, axis(kFirstInnerAxis, length)}})(
      body(unflatten(axis(open.id, length), shape)));
  // One that depends on the axis of an enclosing reduction is marked by a length that no region has.
  return Expr::make({Opcode::Reduce, value->type, {value}, value->axes & kOpenAxes ? 0 : length, 0, {}, op});
}

std::optional<Region> make_region(const Shape& shape, std::vector<Store> stores) {
  Region region{shape, {}, std::move(stores)};
  if (std::ranges::none_of(region.roots(), [](const Expr& root) { return root->has_reductions; }))
    return region;
  const std::vector<Expr> reductions = region.terms(Opcode::Reduce);
  const int64_t length = reductions[0]->integer;
  const auto has_length = [&](const Expr& reduction) { return reduction->integer == length; };
  if (length == 0 || !std::ranges::all_of(reductions, has_length)) return std::nullopt;
  region.inner = {length};

  // A store that only follows the row-major position, to tell afterwards which of the split axes go first.
  region.stores.push_back({{}, flatten(every_position(shape), shape), 0});
  split_divided_axes(region, kOuterAxes);
  const Expr position = region.stores.back().offset;
  region.stores.pop_back();

  Axes per_row = 0;
  for (const Expr& reduction : region.terms(Opcode::Reduce)) per_row |= reduction->axes;
  std::vector<int> along;
  for (int id = 0; id < std::ssize(region.outer); ++id) {
    if (!(per_row & only_axis(id)) && region.outer[id] != 1) along.push_back(id);
  }
  // In the order in which reductions take their elements, so that one cut makes the maps of both linear.
  std::ranges::stable_sort(along, std::greater(), [&](int id) { return stride_along(position, id); });
  Shape extents;
  for (const int id : along) extents.push_back(region.outer[id]);
  if (element_count(extents) != length) return region;
  const Index positions = unflatten(axis(kFirstInnerAxis, length), extents);
  std::unordered_map<int, Expr> moved;
  for (size_t i = 0; i < along.size(); ++i) {
    moved.emplace(along[i], positions[i]);
    region.outer[along[i]] = 1;
  }
  region.rewrite(Rewriter::substituting(std::move(moved)));
  return region;
}

std::vector<std::vector<Expr>> reduction_passes(const Region& region) {
  std::vector<std::vector<Expr>> passes;
  ExprMap<int> known;
  for (const Expr& reduction : region.terms(Opcode::Reduce)) {
    const size_t pass = passes_before(reduction, known);
    passes.resize(std::max(passes.size(), pass + 1));
    passes[pass].push_back(reduction);
  }
  return passes;
}

namespace {

// A few evenly spread positions of a region. One part of a join may have a large offset range and still be a
// sliver of it.
class Samples {
 public:
  static constexpr int64_t kCount = 16;

  explicit Samples(const Region& region) : region_(region) {}

  /// At how many of them a load is made, plus 1.
  int64_t weight_of(const Expr& wanted) {
    if (wanted.is_constant()) return kCount + 1;
    if (positions_.empty()) choose();
    return 1 + std::ranges::count_if(positions_, [&](Rewriter& at) { return !at(wanted).is(0); });
  }

 private:
  void choose() {
    for (int64_t sample = 0; sample < kCount; ++sample) {
      std::unordered_map<int, Expr> position;
      for (const int id : region_.axes()) {
        // An odd step visits every stratum of an axis, in an order of its own.
        const int64_t stratum = sample * (2 * id + 1) % kCount;
        position.emplace(id, (2 * stratum + 1) * region_.extent(id) / (2 * kCount));
      }
      positions_.push_back(Rewriter::substituting(std::move(position)));
    }
  }

  const Region& region_;
  /// Each remembers what it has worked out, since loads share most of their conditions.
  std::vector<Rewriter> positions_;
};

}  // namespace

std::optional<Expr> heaviest_load(const Region& region, Axes axes) {
  std::optional<Expr> heaviest;
  int64_t most = 0;
  Samples samples(region);
  for (const Expr& load : region.terms(Opcode::Load)) {
    if (!(load[0]->axes & axes) || load->memory.kind == Memory::Kind::Table) continue;
    const int64_t bytes = region.positions_of(load[0]) * static_cast<int64_t>(size_of(load->memory.type));
    if (bytes * (Samples::kCount + 1) <= most) continue;
    if (const int64_t weight = bytes * samples.weight_of(load[1]); weight > most)
      heaviest = load, most = weight;
  }
  return heaviest;
}

bool is_exact(const Region& region) {
  bool exact = true;
  for_each_term(region.roots(), [&](const Expr& term) {
    const bool sums =
        term->op == Opcode::Reduce && (term->reducer == Opcode::Add || term->reducer == Opcode::Mul);
    exact = exact && !(term->type == Type::Float && (sums || is_transcendental(term->op)));
  });
  return exact;
}

int64_t cost_of(std::span<const Expr> roots) {
  int64_t cost = 0;
  for_each_term(roots, [&](const Expr& term) {
    const bool is_slow = is_transcendental(term->op) || term->op == Opcode::Div || term->op == Opcode::Sqrt;
    // Index arithmetic is mostly shared by a whole vector.
    if (term->op == Opcode::Load) {
      cost += 2;
    } else if (term->type == Type::Float && !term.is_constant()) {
      cost += is_slow ? 8 : 1;
    }
  });
  return cost;
}

}  // namespace octavo::expr
