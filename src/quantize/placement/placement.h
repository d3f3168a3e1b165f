#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "compiler/fuse/product_form.h"
#include "octavo/quantize.h"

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
  enum class Kind { Product, Skip, Pool };

  Kind kind = Kind::Product;
  Edge edge;
  /// The product whose precision it follows: itself, the one that its Add fuses with, or the one after its
  /// pool.
  size_t product = 0;
  /// For a skip, whether the product's result reaches the Add with no activation between.
  bool joins_bias = false;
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

/// A float tensor that is quantized.
struct Site {
  std::string tensor;
  /// The axis that its readers take as channels, and their number; or -1 and 1 if they disagree.
  int64_t axis = -1;
  int64_t channels = 1;
  int64_t rank = 0;
  std::vector<Reader> readers;
  /// Whether anything else reads its values too.
  bool has_float_readers = false;
  /// Whether it follows a data-dependent shape, and so may be empty.
  bool is_in_tail = false;
  std::optional<Source> source;
  std::optional<NormSource> norm;
  std::optional<NestedSite> nested;
};

/// Where Q/DQ can go in a float model, by TensorRT's rules. It depends on the graph's structure alone.
struct Placement {
  std::vector<Product> products;
  std::vector<Site> sites;
  /// Products that cannot run in INT8.
  std::vector<FloatLayer> declined;
  /// The tensors to judge by: the real outputs, and whatever goes into a part with data-dependent shapes.
  std::vector<std::string> judged;
  /// The same, short of what comes out of such a part.
  std::vector<std::string> judged_in_head;
  /// The products that no judged tensor follows.
  std::vector<std::string> unjudged;
  int64_t macs = 0;
};

/// Whether a tensor's range can be had. Nothing is placed on one whose range cannot.
using HasRange = std::function<bool(const std::string& tensor)>;

/// `shapes` are those of one batch of `batch` samples.
Placement place(const Graph& graph, const NamedShapes& shapes, int64_t batch, const HasRange& has_range = {});

}  // namespace octavo::quantization
