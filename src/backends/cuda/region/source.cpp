// Prints the scalar body of a region, one statement a term, into the loops of skeleton.inc. Loads and stores
// whose offsets differ by a constant are joined into vectors.

#include "backends/cuda/region/source.h"

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>
#include <set>

#include "backends/cuda/jit/nvrtc.h"
#include "backends/cuda/kernels/common.h"
#include "base/error.h"
#include "base/text.h"
#include "tensor/dtype.h"

namespace octavo::cuda {
namespace {

using expr::Expr;
using expr::Memory;
using expr::Opcode;

std::string_view function_of(Opcode op, expr::Type type) {
#define OCTAVO_FLOAT(name, meaning) \
  if (op == Opcode::name && type == expr::Type::Float) return "float_" #name;
#define OCTAVO_INTEGER(name, meaning) \
  if (op == Opcode::name) return "integer_" #name;
  OCTAVO_FLOAT_OPCODES(OCTAVO_FLOAT)
  OCTAVO_INTEGER_OPCODES(OCTAVO_INTEGER)
#undef OCTAVO_FLOAT
#undef OCTAVO_INTEGER
  fail_internal("opcode {} cannot be printed", static_cast<int>(op));
}

std::string_view element_type(DType type) {
  constexpr std::array kNames{"float",         "unsigned short", "double",         "signed char",
                              "unsigned char", "short",          "unsigned short", "int",
                              "unsigned",      "long long",      "long long",      "unsigned char"};
  return kNames.at(static_cast<size_t>(type));
}

bool fits_int(const Expr& term) { return term->range.is_within(INT32_MIN, INT32_MAX); }

std::string_view type_of(const Expr& term) {
  return term->type == expr::Type::Float ? "float" : fits_int(term) ? "int" : "long long";
}

// An offset as a part that lanes share, and a constant.
struct Place {
  explicit Place(const Expr& offset) : lane(expr::Linear(offset).constant), base(offset - lane) {}

  // The most elements that a vector here can have, and still be aligned.
  int64_t widest(DType type) const {
    int64_t width = 16 / static_cast<int64_t>(size_of(type));
    for (const int64_t factor : expr::Linear(base).factors) width = std::gcd(width, factor);
    return width;
  }
  int64_t start(int64_t width) const { return lane & -width; }

  int64_t lane;
  Expr base;
};

// What every body follows.
std::string_view kernel_skeleton() {
#define OCTAVO_FLOAT(name, meaning) \
  "DEVICE float float_" #name "(float a, float b = 0, float c = 0) { return " #meaning "; }\n"
#define OCTAVO_INTEGER(name, meaning) \
  "template <class T> DEVICE T integer_" #name "(T a, T b, T c = 0) { return " #meaning "; }\n"
  return
#include "backends/cuda/region/skeleton.inc"
      OCTAVO_FLOAT_OPCODES(OCTAVO_FLOAT) OCTAVO_INTEGER_OPCODES(OCTAVO_INTEGER);
#undef OCTAVO_FLOAT
#undef OCTAVO_INTEGER
}

class Printer {
 public:
  Printer(const Schedule& schedule, KernelSource& source) : schedule_(schedule), source_(source) {
    for (const Expr& load : schedule.region.terms(Opcode::Load))
      loaded_lanes_[key_of(load)].insert(Place(load[0]).lane);
  }

  void print() && {
    print_position();
    if (schedule_.tile) print_tile(*schedule_.tile);
    for (const std::vector<Expr>& pass : reduction_passes(schedule_.region)) print_pass(pass);
    print_stores();
    source_.text =
        std::string(kernel_skeleton()) +
        fmt::format(R"(
struct Arguments {{
  char* memory[{}];
  const char** complaint_address;{}{}
  int backwards;
  unsigned word[{}];
}};

extern "C" __global__ void __launch_bounds__({}) {}(const __grid_constant__ Arguments a) {{
{}}}
)",
                    source_.memories.size(), array_member("const char* complaint", source_.complaints.size()),
                    array_member("long long wide", source_.longs.size()), source_.words.size(),
                    schedule_.threads, kGeneratedEntry, body_);
  }

 private:
  using LoadKey = std::tuple<size_t, uint64_t, uint64_t>;
  struct Vector {
    std::string name;
    size_t bytes = 0;
    /// Whether it is inside the loop.
    bool varies = false;
  };

  static std::string array_member(std::string_view declaration, size_t count) {
    return count == 0 ? "" : fmt::format("\n  {}[{}];", declaration, count);
  }

  template <class List, class Entry>
  static size_t place_in(List& list, const Entry& entry) {
    const size_t place = std::ranges::find(list, entry) - list.begin();
    if (place == list.size()) list.push_back(entry);
    return place;
  }

  std::string word(uint32_t bits) { return fmt::format("a.word[{}]", place_in(source_.words, bits)); }
  // A size has a word of its own, so that the text does not change when it happens to equal another number.
  std::string size_argument(int64_t size) {
    if (size > INT32_MAX) return integer(size);
    source_.words.push_back(static_cast<uint32_t>(size));
    return fmt::format("int(a.word[{}])", source_.words.size() - 1);
  }
  std::string integer(int64_t number) {
    if (number >= -1 && number <= 16) return std::to_string(number);
    if (number >= INT32_MIN && number <= INT32_MAX)
      return fmt::format("int({})", word(static_cast<uint32_t>(number)));
    return fmt::format("a.wide[{}]", place_in(source_.longs, number));
  }
  std::string memory(const Memory& memory) {
    return fmt::format("a.memory[{}]", place_in(source_.memories, memory));
  }

  LoadKey key_of(const Expr& load) {
    return {place_in(source_.memories, load->memory), Place(load[0]).base->hash, load[1]->hash};
  }

  void print_position() {
    // With room for the last block to hang over.
    counter_ = std::max(schedule_.rows(), schedule_.items()) < INT32_MAX - (1 << 16) ? "int" : "long long";
    body_ = fmt::format(R"(  release_next_kernel();
  const {0} block = a.backwards ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
  const int thread = threadIdx.x, member = thread / {1} % {2};
)",
                        counter_, schedule_.spacing, schedule_.group);
    if (schedule_.is_map) {
      body_ += fmt::format("  const {} first_item = block * {} + member;\n  const bool has_row = true;\n",
                           counter_, schedule_.block_items());
    } else {
      body_ += fmt::format(
          R"(  const {0} first_item = member, rows = {1}, own_row = block * {2} + thread / {3} * {4} + thread % {4};
  const bool has_row = own_row < rows;
  const {0} row = has_row ? own_row : rows - 1;
)",
          counter_, size_argument(schedule_.rows()), schedule_.threads / schedule_.group,
          schedule_.group * schedule_.spacing, schedule_.spacing);
    }
    body_ += fmt::format("  const {} items = {};\n  await_previous_kernel();\n", counter_,
                         schedule_.tile ? fmt::format("(block + 1) * {}", schedule_.block_items())
                                        : size_argument(schedule_.items()));
  }

  // Loads the tile with its items turned, and hands each vector to the thread whose item it belongs to.
  void print_tile(const SharedTile& tile) {
    constexpr size_t kMostSharedBytes = 40 << 10;
    for (const Expr& load : schedule_.region.terms(Opcode::Load)) {
      if (load->memory == tile.memory) loaded(load);
    }
    size_t bytes = 0;
    for (const auto& [key, vector] : vectors_) bytes += vector.varies ? round_up(vector.bytes, size_t{4}) : 0;
    // A window reads too much, and then each thread keeps what it has loaded.
    if (bytes * tile.along_load * (tile.along_store | 1) > kMostSharedBytes) return;
    const std::string type = fmt::format("Tile<{}, {}>", tile.along_load, tile.along_store);
    std::string reads;
    for (const auto& [key, vector] : vectors_) {
      if (!vector.varies) continue;
      const std::string shared = fmt::format("tile{}", next_name_++),
                        slot = fmt::format("{}[{}::slot(item - (first_item - member))]", shared, type);
      body_ += fmt::format("  __shared__ Bits<{}> {}[{}::kSlots];\n", vector.bytes, shared, type);
      loop_ += fmt::format("    if (has_item) {} = {};\n", slot, vector.name);
      reads += fmt::format("    {} = {};\n", vector.name, slot);
    }
    close_loop(fmt::format("first_item - member + {}::turned(member + k * {})", type, schedule_.group));
    forget_items();
    body_ += "  __syncthreads();\n";
    loop_ = reads;
  }

  void forget_items() {
    for (auto* names : {&names_, &whole_names_})
      std::erase_if(*names, [](const auto& entry) { return varies(entry.first); });
  }

  // A thread past the last item repeats it, so that no load needs a branch.
  void close_loop(const std::string& item = {}) {
    if (loop_.empty()) return;
    if (schedule_.rounds == 0) {
      body_ += fmt::format(
          "#pragma unroll 4\n  for ({} item = first_item; item < items; item += {}) {{\n    const bool "
          "has_item = true;\n",
          counter_, schedule_.group);
      forget_items();
      std::erase_if(vectors_, [](const auto& entry) { return entry.second.varies; });
    } else {
      body_ += fmt::format(R"(#pragma unroll
  for (int k = 0; k < {0}; ++k) {{
    const bool has_item = first_item + k * {1} < items;
    const {2} item = has_item ? {3} : items - 1;
)",
                           schedule_.rounds, schedule_.group, counter_,
                           item.empty() ? fmt::format("first_item + k * {}", schedule_.group) : item);
    }
    body_ += std::exchange(loop_, "") + "  }\n";
  }

  static bool varies(const Expr& term) { return (term->axes & expr::kInnerAxes) != 0; }

  std::string define(bool in_loop, std::string_view type, const std::string& value) {
    std::string name = fmt::format("v{}", next_name_++);
    if (!in_loop || schedule_.rounds == 0) {
      (in_loop ? loop_ : body_) +=
          fmt::format("{}const {} {} = {};\n", in_loop ? "    " : "  ", type, name, value);
      return name;
    }
    body_ += fmt::format("  {} {}[{}];\n", type, name, schedule_.rounds);
    loop_ += fmt::format("    {}[k] = {};\n", name, value);
    return name + "[k]";
  }

  std::string value(const Expr& term) {
    if (term.is_constant() && term->type == expr::Type::Integer) return integer(term->integer);
    if (term.is_constant())
      return term.is(0) ? "0.0f"
                        : fmt::format("__uint_as_float({})", word(std::bit_cast<uint32_t>(term->number)));
    if (term->op == Opcode::Axis) return term->integer == 0 ? "row" : "item";
    if (const auto found = names_.find(term); found != names_.end()) return found->second;
    const std::string text = expression(term);
    return names_[term] = define(varies(term), type_of(term), text);
  }

  std::string expression(const Expr& term) {
    if (term->op == Opcode::Load) {
      if (is_8_bit(term->memory.type) && term->type == expr::Type::Float)
        return loaded(term, "float_of_byte");
      const std::string element = loaded(term);
      return term->memory.type == DType::Float16 ? fmt::format("float_of_half({})", element) : element;
    }
    if (term->op == Opcode::Sum) return sum(term);
    std::vector<std::string> operands;
    const bool is_index_division = (term->op == Opcode::Div || term->op == Opcode::Mod) &&
                                   term->type == expr::Type::Integer &&
                                   term[0]->range.is_within(0, INT32_MAX) && term[1].is_constant() &&
                                   term[1]->range.is_within(1, INT32_MAX);
    if (is_index_division) return index_division(term);
    for (const Expr& operand : term->operands) operands.push_back(value(operand));
    if (term->op == Opcode::ToFloat) return operands[0];
    if (term->op == Opcode::ToInteger)
      return fmt::format("{}({})", fits_int(term) ? "int" : "truncated", operands[0]);
    if (term->op == Opcode::Check)
      return fmt::format("({} || (*a.complaint_address = a.complaint[{}]), {})", operands[1],
                         place_in(source_.complaints, term->text), operands[0]);
    const bool is_narrow = fits_int(term) && std::ranges::all_of(term->operands, fits_int);
    return fmt::format("{}{}({})", function_of(term->op, term->type),
                       term->type == expr::Type::Float ? ""
                       : is_narrow                     ? "<int>"
                                                       : "<long long>",
                       join(operands, ", "));
  }

  // In unsigned arithmetic, where a partial sum may wrap. Lanes share all but the constant.
  std::string sum(const Expr& term) {
    const auto widened = [&](const std::string& text) {
      return fmt::format("({})({})", fits_int(term) ? "unsigned" : "unsigned long long", text);
    };
    const Place place(term);
    if (place.lane != 0 && (fits_int(place.base) || !fits_int(term)))
      return widened(value(place.base)) + " + " + integer(place.lane);
    std::string text = place.lane == 0 ? "" : integer(place.lane);
    for (size_t i = 0; i < term->operands.size(); ++i) {
      text += (text.empty() ? "" : " + ") + widened(value(term[i]));
      if (term->factors[i] != 1) text += " * " + integer(term->factors[i]);
    }
    return text;
  }

  std::string index_division(const Expr& term) {
    const std::string number = value(term[0]);
    auto [found, is_new] = divisors_.try_emplace(term[1]->integer);
    if (is_new) {
      const Divisor divisor(term[1]->integer);
      found->second = size_argument(static_cast<int32_t>(divisor.magic()));
      found->second += ", " + size_argument(divisor.shift());
    }
    const std::string quotient = fmt::format("divided({}, {})", number, found->second);
    return term->op == Opcode::Div ? quotient
                                   : fmt::format("{} - {} * {}", number, quotient, integer(term[1]->integer));
  }

  // The narrowest vector that holds all the lanes that are loaded from the widest one. Buffers are aligned
  // and padded, so its other lanes can be read too.
  std::string loaded(const Expr& load, std::string_view picker = "lane_of") {
    const Place place(load[0]);
    const LoadKey key = key_of(load);
    const std::set<int64_t>& lanes = loaded_lanes_.at(key);
    const DType type = load->memory.type;
    int64_t width = place.widest(type);
    const int64_t first = *lanes.lower_bound(place.start(width)),
                  last = *std::prev(lanes.lower_bound(place.start(width) + width));
    while (width > 1 && (first & -(width / 2)) == (last & -(width / 2))) width /= 2;

    const std::pair vector_key(key, place.start(width));
    if (!vectors_.contains(vector_key)) {
      const bool is_constant =
          load->memory.kind == Memory::Kind::Constant || load->memory.kind == Memory::Kind::Table;
      const std::string offset = value(place.base + place.start(width)), wanted = value(load[1]);
      const std::string text = fmt::format("load<{}, {}, {}>({}, {}, {})", element_type(type), width,
                                           is_constant, memory(load->memory), offset, wanted);
      const size_t bytes = width * size_of(type);
      vectors_[vector_key] = {define(varies(load), fmt::format("Bits<{}>", bytes), text), bytes,
                              varies(load)};
    }
    return fmt::format("{}<{}>({}, {})", picker, element_type(type), vectors_.at(vector_key).name,
                       place.lane - place.start(width));
  }

  // A float that holds a small whole number, as an int. Bytes that are only moved or quantized are then never
  // converted, which is slow.
  std::string whole(const Expr& term) {
    if (term.is_constant()) return integer(expr::truncated(term->number));
    if (const auto found = whole_names_.find(term); found != whole_names_.end()) return found->second;
    const auto call = [&](std::string_view function, const std::string& first) {
      const std::string second = whole(term[1]);
      return fmt::format("{}({}, {}, {})", function, first, second, whole(term[2]));
    };
    std::string text;
    if (term->op == Opcode::Load && !is_float(term->memory.type)) {
      text = loaded(term);
    } else if (term->op == Opcode::Saturate) {
      text = call("saturate_to_int", value(term[0]));
    } else if (term->op == Opcode::Select) {
      text = call("integer_Select<int>", value(term[0]) + " != 0");
    } else if (term->op == Opcode::Add && term[0]->op == Opcode::Saturate) {
      text = whole(term[0]);
      text += " + " + whole(term[1]);
    } else {
      text = value(term);
    }
    return whole_names_[term] = define(varies(term), "int", text);
  }

  // The reductions of one kind are joined across the group together, at the cost of one.
  void print_pass(const std::vector<Expr>& reductions) {
    std::map<std::pair<Opcode, expr::Type>, std::vector<Expr>> kinds;
    for (const Expr& reduction : reductions)
      kinds[{reduction->reducer, reduction->type}].push_back(reduction);
    std::string joins;
    for (const auto& [kind, alike] : kinds) {
      const std::string totals = fmt::format("total{}", next_name_++),
                        identity = value(identity_of(kind.first, kind.second));
      const std::string function = fmt::format("{}{}", function_of(kind.first, kind.second),
                                               kind.second == expr::Type::Float ? "" : "<long long>");
      body_ += fmt::format("  {} {}[] = {{{}}};\n", type_of(alike[0]), totals,
                           join(std::vector(alike.size(), identity), ", "));
      for (size_t i = 0; i < alike.size(); ++i) {
        const std::string term = value(alike[i][0]),
                          total = names_[alike[i]] = fmt::format("{}[{}]", totals, i);
        loop_ += fmt::format("    {0} = {1}({0}, has_item ? {2} : {3});\n", total, function, term, identity);
      }
      joins += fmt::format("  join_group<{0}, {1}, {2}>({3}, []({4} x, {4} y) {{ return {5}(x, y); }});\n",
                           schedule_.threads, schedule_.group, schedule_.spacing, totals, type_of(alike[0]),
                           function);
    }
    close_loop();
    body_ += joins;
  }

  std::string stored_value(const expr::Store& store) {
    if (store.memory.type == DType::Float16) return fmt::format("half_of({})", value(store.value));
    return store.value->type == expr::Type::Float && !is_float(store.memory.type) ? whole(store.value)
                                                                                  : value(store.value);
  }

  // All the values come before any store, so that no load waits for one that the compiler cannot rule out.
  void print_stores() {
    std::map<std::pair<size_t, size_t>, std::map<int64_t, const expr::Store*>> runs;
    std::vector<Expr> bases;
    for (const expr::Store& store : schedule_.region.stores) {
      const Place place(store.offset);
      runs[{place_in(source_.memories, store.memory), place_in(bases, place.base)}][place.lane] = &store;
    }
    // The compiler would have every thread of a group finish the row, if that takes a load.
    if (std::ranges::none_of(schedule_.region.stores, varies, &expr::Store::offset))
      body_ += "  if (!has_row || first_item != 0) return;\n";
    const std::string is_inside = value(schedule_.is_inside);
    std::string per_row, per_item;
    for (const auto& [key, lanes] : runs) {
      for (auto next = lanes.begin(); next != lanes.end();) {
        const expr::Store& first = *next->second;
        const int64_t start = next->first;
        int64_t width = Place(first.offset).widest(first.memory.type);
        while (start % width != 0 || std::distance(next, lanes.lower_bound(start + width)) < width)
          width /= 2;
        std::vector<std::string> arguments{memory(first.memory), value(first.offset)};
        for (int64_t i = 0; i < width; ++i) arguments.push_back(stored_value(*next++->second));
        (varies(first.offset) ? per_item : per_row) +=
            fmt::format("      store<{}>({});\n", element_type(first.memory.type), join(arguments, ", "));
      }
    }
    if (schedule_.rounds > 0) close_loop();
    if (!per_item.empty())
      loop_ += fmt::format("    if (has_row && has_item && {}) {{\n{}    }}\n", is_inside, per_item);
    close_loop();
    if (!per_row.empty()) body_ += fmt::format("  if (has_row && first_item == 0) {{\n{}  }}\n", per_row);
  }

  const Schedule& schedule_;
  KernelSource& source_;
  std::string_view counter_;
  /// The statements so far, and those of the loop over items that is being written.
  std::string body_, loop_;
  int next_name_ = 0;
  expr::ExprMap<std::string> names_, whole_names_;
  std::map<LoadKey, std::set<int64_t>> loaded_lanes_;
  std::map<std::pair<LoadKey, int64_t>, Vector> vectors_;
  std::map<int64_t, std::string> divisors_;
};

}  // namespace

KernelSource::KernelSource(const Schedule& schedule) { Printer(schedule, *this).print(); }

}  // namespace octavo::cuda
