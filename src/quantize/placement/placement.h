#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "compiler/fuse/product_form.h"
#include "octavo/quantize.h"
#include "quantize/placement/bodies.h"
#include "quantize/placement/target.h"

namespace octavo::quantization {

/// One input of one node, by its position in the graph.
struct Edge {
  size_t node = 0;
  size_t input = 0;
};

/// A layer that can run in INT8.
struct Product {
  size_t node = 0;
  std::string name;
  compiler::ProductForm form;
  Tensor weights;
  /// Where its bias is read: its own third input, or a constant of the Add after a MatMul.
  std::optional<Edge> bias;
  /// The tensor with the bias added.
  std::string output;
  /// The site that it reads.
  size_t site = 0;
  /// For each sample.
  int64_t macs = 0;

  enum class Padding {
    None,
    /// Fixed amounts, which can be moved into a Pad node.
    Explicit,
    /// Amounts that follow from the input's size, or the gaps of a transposed convolution.
    Implicit,
  };
  Padding padding = Padding::None;
  /// Whether the sum of two neighbouring weights must stay within 8 bits too.
  bool has_bounded_pairs = false;
  /// Whether it runs in a tail or in a body, of which a plan's estimate knows nothing.
  bool is_outside_plan = false;
  /// For one in a body: the results of the main graph's node that it lies in.
  std::vector<std::string> owner_results;

  /// TensorRT takes only one scale for the weights of a grouped ConvTranspose.
  bool has_channel_scales() const { return !form.geometry.transposed || form.geometry.groups == 1; }
  /// The position in `weights` of the first tap that joins an output channel to an input channel of its
  /// group.
  int64_t taps_at(int64_t output, int64_t input) const;
  /// The input channel, counted over all groups, that is the first of an output channel's group.
  int64_t first_input(int64_t output) const {
    return output / form.geometry.group_outputs() * form.geometry.group_inputs();
  }
};

/// An input that reads a site through Q/DQ.
struct Reader {
  /// A squeeze-and-excite block has a Squeeze, which is a global pool, and a Gate. Both treat each channel
  /// apart, so a map of the site can be undone around them.
  enum class Kind { Product, Skip, Pool, Squeeze, Gate };

  Kind kind = Kind::Product;
  Edge edge;
  /// The product whose precision it follows: itself, the one that its Add fuses with, or the one after its
  /// pool.
  size_t product = 0;
  /// For a skip, whether the product's result reaches the Add with no activation between.
  bool joins_bias = false;
  /// Whether that product can also take on the skip's factors, since a Mul may follow the sum.
  bool takes_factor = false;
  /// For a squeeze, which may drop the axes that it pools.
  int64_t result_rank = 0;
};

/// The path by which a product's result becomes a site, where nothing else reads it on the way. A per-channel
/// map of the site can then be folded into that product, and costs no node.
struct Source {
  size_t product = 0;
  bool through_add = false;
  std::optional<size_t> activation;
  /// Every tensor on the path, the site last.
  std::vector<std::string> tensors;
};

/// The gain and offset of a normalisation whose result is a site. A map of the site can be folded into those.
struct NormSource {
  Edge gain;
  /// It may be an optional input that the node lacks so far.
  std::optional<Edge> offset;
};

/// Another site whose tensor is some of a site's channels. If both round those alike, one buffer serves both.
struct NestedSite {
  size_t site = 0;
  int64_t first_channel = 0;
};

struct Interval {
  float low = -INFINITY;
  float high = INFINITY;
};

/// A float tensor that is quantized.
struct Site {
  bool feeds_product() const { return std::ranges::count(readers, Reader::Kind::Product, &Reader::kind) > 0; }
  /// If so, it has no readers but a squeeze and a gate.
  bool is_gated() const { return !readers.empty() && readers.back().kind == Reader::Kind::Gate; }
  /// Whether a sample may give it no values at all.
  bool is_conditional() const { return is_in_tail || is_in_body; }

  std::string tensor;
  /// The axis that its readers take as channels, and their number; or -1 and 1 if they disagree.
  int64_t axis = -1;
  int64_t channels = 1;
  int64_t rank = 0;
  std::vector<Reader> readers;
  /// Whether anything else reads its values too.
  bool has_float_readers = false;
  /// Whether it follows a data-dependent shape in the main graph, or lies in a body.
  bool is_in_tail = false, is_in_body = false;
  std::optional<Source> source;
  std::optional<NormSource> norm;
  std::optional<NestedSite> nested;
  /// Whether it is an output, or is judged as one.
  bool is_judged = false;
  /// Whether it is the result of a convolution that needs its Q next, with no map between.
  bool ends_convolution = false;
  /// Values beyond are all alike to the activation that reads it.
  Interval sensitive;
  /// Where there are byte layers: the site whose setting it follows, which is the input of a product.
  std::optional<size_t> leader;
};

/// A node that the target runs in INT8 only if DQs give its inputs and a Q alone reads its result.
struct ByteLayer {
  enum class Kind { Convolution, Arithmetic, Concat, Move };

  Kind kind = Kind::Arithmetic;
  size_t node = 0;
  /// For a convolution, which then lists no inputs.
  size_t product = 0;
  /// Sites, and for each whether it may be rounded only for this layer's sake.
  std::vector<size_t> inputs;
  std::vector<bool> may_round;
  /// The site of its result. A node with several results is several layers.
  size_t result = 0;
  /// A Relu or a Clip before that site, whose work the Q does.
  std::optional<size_t> activation;
};

/// A constant matrix whose rows are looked up, such as a vocabulary's embeddings.
struct Table {
  std::string constant;
  Tensor values;
  /// The nodes that look them up.
  std::vector<size_t> gathers;
};

/// Where Q/DQ can go in a float model. It depends on the target and on the graph's structure alone.
struct Placement {
  /// Those whose settings round a product's input and, where the target needs that, its result.
  std::vector<size_t> sites_around(size_t product) const;
  /// The convolutions whose results take the site's setting. A setting can be judged only with them in INT8:
  /// their rounding would not show otherwise, and a map would have no weights to fold into.
  std::vector<size_t> writers_following(size_t site) const;

  /// The graph that the positions of nodes refer to: the model, with the bodies beside it.
  Graph graph_of(const Graph& model) const { return side_by_side(model, bodies); }

  std::vector<Body> bodies;
  std::vector<Product> products;
  std::vector<Site> sites;
  /// In the graph's order. There are none unless the target needs quantized results.
  std::vector<ByteLayer> byte_layers;
  std::vector<Table> tables;
  /// Products that cannot run in INT8.
  std::vector<FloatLayer> declined;
  /// The tensors to judge by: the real outputs, whatever goes into a part with data-dependent shapes, and
  /// what the products in such a part give.
  std::vector<std::string> judged;
  /// The same, short of what lies in such a part.
  std::vector<std::string> judged_in_head;
  /// What a model must take from the float one for those to be compared (compare/decisions.h).
  std::vector<Port> decisions;
  /// Large outputs that only a metric could need.
  std::vector<std::string> spared;
  /// For each sample.
  int64_t macs = 0, input_values = 0;
};

/// Whether a tensor's range can be had. Nothing is placed on one whose range cannot.
using HasRange = std::function<bool(const std::string& tensor)>;
inline constexpr const char* kNoRange = "no range is known for its input";

/// `shapes` are those of one batch of `batch` samples.
Placement place(const Graph& graph, const NamedShapes& shapes, int64_t batch, const Target& target,
                const HasRange& has_range = {});

}  // namespace octavo::quantization
