#pragma once

#include <optional>
#include <span>

#include "base/name_map.h"
#include "graph/index.h"
#include "graph/names.h"
#include "graph/patch.h"
#include "ops/infer.h"

namespace octavo::passes {

/// The parts of a type that may differ between input shapes, as bits: the elements, and each axis's size.
using Aspects = uint64_t;
inline constexpr Aspects kElements = 1, kSizes = ~kElements;
constexpr Aspects size_aspect(int64_t axis) { return Aspects{2} << std::min<int64_t>(axis, 62); }

/// What one attempt at a rewrite took from its sweep.
struct Notes {
  struct Name {
    std::string wanted, given;
  };

  std::vector<std::pair<std::string, Aspects>> reads;
  /// Tensors with other elements of which it would surely change the graph otherwise.
  std::vector<std::string> decisive;
  std::vector<Name> names;
};

/// What rewrites see during one pass over a graph, which does not change until that ends. The constants and
/// redirects of patches accepted so far show already, so that a chain of any length takes one sweep.
///
/// A rewrite must learn sizes and elements from here alone, the parameters of Q and DQ aside: a Journal tries
/// it again at other input shapes only if what it read here has changed.
class Sweep {
 public:
  explicit Sweep(const Graph& graph);
  Sweep(const Sweep&) = delete;
  Sweep& operator=(const Sweep&) = delete;

  /// Null if it is unknown. A caller that names fewer aspects may look only at those, at the element type and
  /// the rank, and at whether a size is 0 or dynamic.
  const ops::TensorType* type(const std::string& tensor, Aspects aspects = kSizes | kElements) const;
  /// The tensor's elements, or null if they are not known before the model runs.
  const Tensor* value(const std::string& tensor) const;
  /// The tensor that will be read in this one's place.
  const std::string& resolve(const std::string& tensor) const;
  /// Whether the tensor must keep its name: an output of the graph, or one that a subgraph reads.
  bool is_pinned(const std::string& tensor) const;
  /// Adds a constant to a patch, under a new name like `wanted`, and returns that.
  std::string add_constant(Patch& patch, const std::string& wanted, Tensor value);
  void record(const Patch& patch);

  /// Those of the graph itself. They are inferred when first asked for, which a sweep of purely structural
  /// rewrites never does. Whoever reads them here calls note().
  const ops::TypeMap& types() const;
  void note(const std::string& tensor, Aspects aspects) const {
    if (notes_ && aspects != 0) notes_->reads.emplace_back(tensor, aspects);
  }
  /// Spares a journal a long attempt whose patch would differ whenever the tensor's elements do.
  void note_decisive(const std::string& tensor) const {
    if (notes_) notes_->decisive.push_back(resolve(tensor));
  }

  const GraphIndex index;
  NameSource names;
  /// The first node met with each signature.
  NameMap<const Node*> originals;
  /// What constant folding has computed.
  size_t folded_bytes = 0;
  /// What unrolling has added.
  int64_t unrolled_nodes = 0;

 private:
  friend class Journal;
  friend class Round;

  std::string fresh_name(const std::string& wanted);
  /// Forgets the patches.
  void restart();

  mutable std::optional<ops::TypeMap> types_;
  ops::TypeMap recorded_;
  NameMap<std::string> redirects_;
  std::optional<NameSource> unused_names_;
  /// Set while a journal is written.
  Notes* notes_ = nullptr;
  /// Set while one is replayed: the names that the attempt has yet to take.
  std::optional<std::span<const Notes::Name>> script_;
};

}  // namespace octavo::passes
