#pragma once

#include <deque>

#include "passes/round.h"

namespace octavo::passes {

/// How a graph was rewritten at one set of input shapes, kept so that others need not go the whole way again.
///
/// A replay infers the types that follow from the inputs' shapes, and repeats each attempt that read one that
/// has changed. If all answer as they did, but for the elements of their constants, then rewriting afresh
/// would give the recorded graph with those constants. No graph is built or indexed on the way.
///
/// One thread uses it at a time.
class Journal {
 public:
  /// Calls `rewrite`, which gives a graph whose inputs have static shapes.
  explicit Journal(const std::function<Graph()>& rewrite);
  Journal(const Journal&) = delete;
  Journal& operator=(const Journal&) = delete;

  /// False if these shapes lead to another graph, or to an error. It may then be tried with others.
  bool replay(const NamedShapes& inputs);

  /// Roughly what it holds besides the model's weights. It is more than any limit if it can never be
  /// replayed.
  size_t byte_size() const;

  /// For the shapes that it was written at, or last replayed at with success.
  const Graph& graph() const { return pages_.back().transcript->graph; }
  const ops::TypeMap& types() const { return pages_.back().transcript->sweep.types(); }

 private:
  friend class Round;

  /// A tensor's type, for as many rounds as it has the same producer.
  struct Fact {
    ops::TensorType type;
    /// Those that have ever differed from the recorded ones.
    Aspects varying = 0;
    /// Those that must not differ: rewrites read them without a note, or they are decisive.
    Aspects fixed = 0;

    bool update(ops::TensorType next);
  };
  struct Inference {
    const Node* node;
    /// Null where one is left out. There are no outputs if their ranks are unknown.
    std::vector<Fact*> inputs, outputs;
  };
  /// Where a round sees a fact.
  struct Place {
    const Fact* fact;
    ops::TensorType* type;
    Tensor* constant = nullptr;
  };
  /// For an attempt.
  struct Links {
    std::vector<std::pair<const Fact*, Aspects>> reads;
    /// Those of its accepted patches, in order.
    std::vector<Fact*> constants;

    bool is_stale() const;
  };
  struct Page {
    std::unique_ptr<Transcript> transcript;
    std::vector<Inference> inferences;
    std::vector<Place> places;
    std::vector<Links> links;
  };

  void add(std::unique_ptr<Transcript> transcript);
  void add_untyped(const Transcript& transcript);
  void add_sources(const Graph& graph);
  void add_results(const Node& node, const ops::TypeMap& types, NameMap<Fact*>& seen, Page& page);
  std::vector<Fact*> add_patches(const Transcript::Attempt& attempt, NameMap<Fact*>& seen);
  Fact* add_fact(ops::TensorType type) { return &facts_.emplace_back(std::move(type)); }

  static bool replay(Page& page, bool is_last);
  static bool replay(const Inference& inference);
  static bool replay(Transcript::Attempt& attempt, const Links& links, Sweep& sweep);

  std::deque<Fact> facts_;
  std::vector<Page> pages_;
  NameMap<Fact*> inputs_;
  std::vector<const Fact*> made_constants_;
  size_t node_count_ = 0;
  /// False if the graph gained something outside a round, or if pages were dropped.
  bool is_complete_ = true;

  // Only while it is written.
  NameMap<Fact*> constants_;
  /// Each result of a node. It is null until the node has been typed since it was added.
  NameMap<Fact*> results_;
};

}  // namespace octavo::passes
