// Matching is a depth-first search. Each step is handed the rest of the search as a continuation, so a later
// failure, even that of a condition, comes back to try the other order of an Add or the other alternative.

#include "passes/match/pattern.h"

#include <algorithm>

#include "tensor/convert.h"

namespace octavo::passes::match {

struct Term {
  enum class Kind : uint8_t { Any, Operator, Either, Optional, When, Require };

  Kind kind;
  std::vector<Pattern> parts;
  /// An Operator has one of these two.
  std::string op;
  bool (*accepts)(const Node&) = nullptr;
  bool commutes = false;
  Predicate predicate;
  std::string_view reason;
};

class Matcher {
 public:
  static Match run(const Term& root, const Node& node, const Sweep& sweep) {
    Matcher matcher(sweep);
    const Subject result{sweep, node.outputs.empty() ? kLeftOut : node.outputs[0], &node};
    const auto finish = [&] { return matcher.conditions_hold(); };
    if (matcher.match(root, result, std::cref(finish))) matcher.found_.miss_.reset();
    return std::move(matcher.found_);
  }

  inline static const std::string kLeftOut;

 private:
  // Always made from std::cref, which allocates nothing.
  using Rest = std::function<bool()>;

  explicit Matcher(const Sweep& sweep) : found_(sweep) {}

  bool match(const Term& term, const Subject& subject, const Rest& rest) {
    if (const Subject* earlier = found_.find(term)) return earlier->name == subject.name && rest();
    const auto bind = [&] {
      if (term.kind == Term::Kind::When && !term.predicate(subject)) return false;
      found_.bindings_.push_back({&term, subject});
      if (rest()) return true;
      found_.bindings_.pop_back();
      return false;
    };
    if (!subject) return term.kind == Term::Kind::Optional && bind();
    if (term.kind == Term::Kind::Any) return bind();
    if (term.kind != Term::Kind::Operator) {
      return std::ranges::any_of(
          term.parts, [&](const Pattern& part) { return match(part.term(), subject, std::cref(bind)); });
    }
    const Node* node = subject.node;
    if (!node || !(term.accepts ? term.accepts(*node) : node->op == term.op)) return false;
    return match_operands(term, *node, 0, false, std::cref(bind)) ||
           (term.commutes && match_operands(term, *node, 0, true, std::cref(bind)));
  }

  bool match_operands(const Term& term, const Node& node, size_t first, bool exchanged, const Rest& rest) {
    if (first == term.parts.size()) return rest();
    const size_t input = exchanged ? 1 - first : first;
    const std::string& name = node.has_input(input) ? node.inputs[input] : kLeftOut;
    const Sweep& sweep = found_.sweep_;
    const auto others = [&] { return match_operands(term, node, first + 1, exchanged, rest); };
    return match(term.parts[first].term(), {sweep, name, name.empty() ? nullptr : sweep.index.producer(name)},
                 std::cref(others));
  }

  bool conditions_hold() {
    int met = 0;
    for (const auto& [term, subject] : found_.bindings_) {
      if (term->kind != Term::Kind::Require) continue;
      if (!term->predicate(subject)) {
        if (met > most_met_) most_met_ = met, found_.miss_ = found_.decline(term->reason);
        return false;
      }
      ++met;
    }
    return true;
  }

  Match found_;
  int most_met_ = -1;
};

Pattern::Pattern(Term term) : term_(std::make_shared<const Term>(std::move(term))) {}

Pattern Pattern::when(Predicate predicate) const {
  return Pattern({.kind = Term::Kind::When, .parts = {*this}, .predicate = std::move(predicate)});
}

Pattern Pattern::require(Predicate predicate, std::string_view reason) const {
  return Pattern(
      {.kind = Term::Kind::Require, .parts = {*this}, .predicate = std::move(predicate), .reason = reason});
}

Match Pattern::match(const Node& node, const Sweep& sweep) const { return Matcher::run(*term_, node, sweep); }

Pattern any() { return Pattern({.kind = Term::Kind::Any}); }

Pattern constant() { return any().when(is_constant); }

Pattern op(std::string_view name, std::vector<Pattern> operands) {
  return Pattern({.kind = Term::Kind::Operator, .parts = std::move(operands), .op = std::string(name)});
}

Pattern op(bool (*accepts)(const Node&), std::vector<Pattern> operands) {
  return Pattern({.kind = Term::Kind::Operator, .parts = std::move(operands), .accepts = accepts});
}

Pattern commutative(std::string_view name, const Pattern& a, const Pattern& b) {
  return Pattern({.kind = Term::Kind::Operator, .parts = {a, b}, .op = std::string(name), .commutes = true});
}

Pattern optional(const Pattern& input) { return Pattern({.kind = Term::Kind::Optional, .parts = {input}}); }

Pattern operator|(const Pattern& a, const Pattern& b) {
  return Pattern({.kind = Term::Kind::Either, .parts = {a, b}});
}

bool is_constant(const Subject& subject) { return subject.value() != nullptr; }

bool is_typed(const Subject& subject) { return subject.sweep.type(subject.name, 0) != nullptr; }

bool is_read_once(const Subject& subject) {
  return subject.sweep.index.sole_consumer(subject.name) != nullptr;
}

Predicate is_number(bool (*test)(float)) {
  return [test](const Subject& subject) {
    const Tensor* value = subject.value();
    return value && value->size() == 1 && test(to_floats(*value)[0]);
  };
}

const Subject* Match::find(const Term& term) const {
  const auto found = std::ranges::find(bindings_, &term, &Binding::term);
  return found == bindings_.end() ? nullptr : &found->subject;
}

Subject Match::operator[](const Pattern& part) const {
  const Subject* found = find(part.term());
  return found ? *found : Subject{sweep_, Matcher::kLeftOut, nullptr};
}

Declined Match::decline(std::string_view reason) const {
  Declined declined{reason};
  for (const auto& [term, subject] : bindings_) {
    if (term->kind == Term::Kind::Operator) declined.nodes.push_back(subject.node);
  }
  return declined;
}

}  // namespace octavo::passes::match
