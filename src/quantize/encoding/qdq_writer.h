#pragma once

#include "graph/names.h"
#include "quantize/encoding/byte_encoder.h"
#include "quantize/encoding/weights.h"
#include "quantize/metadata.h"

namespace octavo::quantization {

/// A Q/DQ model, and what was done to get it.
struct Candidate {
  Graph graph;
  std::vector<RewrittenTensor> rewritten;
  /// Mul, Add, Pad and second Q nodes. Each may cost a runtime a fusion.
  int64_t extra_nodes = 0;
};

/// Edits a copy of the float model. Nodes keep their positions until finish().
class QdqWriter {
 public:
  QdqWriter(const GraphIndex& model, const Target& target)
      : result_{model.graph()}, model_(model), names_(model.graph()), target_(target) {}

  /// Makes the readers take the site through its map and Q/DQ.
  void quantize_site(const Site& site, const Encoding& encoding, std::span<const Reader* const> readers,
                     const Placement& placement);
  /// The same for a squeeze and a gate, which have no weights to undo the map. Nodes do that.
  void quantize_gated(const Site& site, const Encoding& encoding, bool corrects_bias);
  /// For a product whose result has `map`, so that it matches the skip that node `sum` adds to it.
  void scale_sum_back(const Product& product, size_t sum, const Encoding& map);
  /// Makes everything read the site through one Q/DQ.
  void store_as_bytes(const Site& site, const ByteSite& bytes);
  /// For a map that is undone after the convolution's result: the tensors on the way hold it.
  void record_undone(const ByteLayer& convolution, const Site& site, const Encoding& encoding);
  /// For a map that the product before the site applies: fits the activation between them to it.
  void record_folded(const Site& site, const Encoding& encoding);
  void fold_into_norm(const Site& site, const Encoding& encoding);
  void set_weights(const Product& product, const Tensor& values, const std::vector<float>& scales);
  void set_bias(const Product& product, const std::vector<double>& bias);
  /// In steps of the input's scale times each filter's.
  void set_integer_bias(const Product& product, const std::vector<double>& bias, float input_scale,
                        std::vector<float> scales);
  void set_table(const Table& table, const RoundedTable& rounded);
  void count_extra_node() { ++result_.extra_nodes; }

  Candidate finish() &&;

 private:
  Node& node(size_t position) { return result_.graph.nodes[position]; }
  std::string add_constant(const std::string& name, Tensor value);
  std::string add_node(const std::string& stem, const std::string& op, std::vector<std::string> inputs,
                       std::optional<int64_t> axis = {});
  std::string add_channel_op(const std::string& op, const std::string& tensor, const Site& site,
                             const std::vector<float>& values, std::optional<int64_t> rank = {});
  std::string add_encoding(std::string tensor, const Site& site, const Encoding& encoding);
  std::string add_qdq(const std::string& tensor, const Site& site, const calibrate::Grid& grid);
  std::string move_padding_out(Node& conv, const std::string& tensor);
  void shield_float_products();

  Candidate result_;
  const GraphIndex& model_;
  std::vector<Node> added_;
  NameSource names_;
  const Target& target_;
};

}  // namespace octavo::quantization
