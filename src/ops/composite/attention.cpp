// Attention as the operators that define it. The engine fuses them again as it does every other spelling.

#include "ops/composite/composite.h"
#include "ops/kernel.h"

namespace octavo::ops {
namespace {

class AttentionWriter {
 public:
  explicit AttentionWriter(Expansion& expansion) : e(expansion) {}

  void write_onnx() {
    if (e.node.real("softcap", 0) != 0) fail_input("a soft cap is not supported");
    refuse_cache({4, 5, 6});
    const Heads query = heads_of(0, "q_num_heads"), key = shared_by(query, heads_of(1, "kv_num_heads")),
                value = shared_by(query, heads_of(2, "kv_num_heads"));
    std::string scores = scores_of(query, key, e.node.has("scale"), "is_causal");
    const std::string result = e.add(
        "MatMul", {e.node.has_input(3) ? masked_softmax(scores) : e.add("Softmax", {scores}), value.tensor});
    finish(e.type(0).rank() == 3 ? join_heads(result) : result);
  }

  // ONNX Runtime's Attention, which projects its input too.
  void write_projecting() {
    refuse_cache({4, 6});
    if (e.node.integer("do_rotary", 0)) fail_input("do_rotary is not supported");
    const Shape widths = e.node.integers("qkv_hidden_sizes", Shape(3, e.extent(1, -1) / 3));
    same_dimension(std::ssize(widths), 3, "the length of qkv_hidden_sizes");
    const std::string projected = e.plus(e.add_main("MatMul", {operand(0), operand(1)}), operand(2));
    write_on_rows(e.split(projected, -1, e.integers(widths), 3), widths[0], 3, 5);
  }

  void write_multi_head() {
    refuse_cache({6, 7});
    TensorList rows;
    int64_t first = 0;
    for (size_t i = 0; i < 3; ++i) {
      if (!e.node.has_input(i) || e.type(i).rank() != 3)
        fail_input("only separate Q, K and V of three axes are supported");
      const int64_t begin = std::exchange(first, first + e.extent(i, 2));
      rows.push_back(e.plus(operand(i), e.node.has_input(3) ? e.slice(operand(3), 0, begin, first) : ""));
    }
    write_on_rows(rows, e.extent(0, 2), 4, 5);
  }

 private:
  struct Heads {
    /// [batch, heads, tokens, size]
    std::string tensor;
    int64_t count, size;
  };

  void refuse_cache(std::initializer_list<size_t> inputs) const {
    if (std::ranges::any_of(inputs, [&](size_t input) { return e.node.has_input(input); }))
      fail_input("a cache of keys and values is not supported");
  }

  // FP16 is widened, so that the result is rounded once.
  std::string operand(size_t input) {
    if (!e.node.has_input(input) || e.type(input).type != DType::Float16) return e.optional_input(input);
    return e.cast(e.input(input), DType::Float32);
  }
  std::string number(float value) {
    return e.type(0).type == DType::Float16 ? e.constant(make_scalar(value)) : e.number(value);
  }
  void finish(const std::string& result) {
    e.set_output(0, e.type(0).type == DType::Float16 ? e.cast(result, DType::Float16) : result);
  }

  Heads split_heads(const std::string& rows, int64_t width, std::string_view attribute) {
    const int64_t count = e.node.integer(attribute);
    if (count < 1) fail_input("{} must be positive, not {}", attribute, count);
    return {e.transpose(e.reshape(rows, {0, 0, count, -1}), {0, 2, 1, 3}), count,
            width == kDynamic ? kDynamic : width / count};
  }
  std::string join_heads(const std::string& heads) {
    return e.reshape(e.transpose(heads, {0, 2, 1, 3}), {0, 0, -1});
  }

  Heads heads_of(size_t input, std::string_view attribute) {
    expect_rank(e.type(input), "each of Q, K and V", 3, 4);
    const Shape& shape = e.type(input).shape;
    if (shape.size() == 4) return {operand(input), shape[1], shape[3]};
    return split_heads(operand(input), shape[2], attribute);
  }

  // Each head of keys or values serves a run of the query's heads.
  Heads shared_by(const Heads& query, const Heads& shared) {
    constexpr int64_t kMostHeads = 1 << 16;
    if (query.count == shared.count) return shared;
    if (query.count != kDynamic && shared.count != kDynamic &&
        (query.count < 1 || query.count > kMostHeads || shared.count < 1 || query.count % shared.count != 0))
      fail_input("the heads of Q must be a multiple of those of K and V");
    // Exporters reshape with -1 for the heads, so their number may be known only with the input's shape.
    const auto count_of = [&](const Heads& heads) {
      return e.add("Gather", {e.add("Shape", {heads.tensor}), e.integers({1})});
    };
    const std::string run = e.add("Div", {count_of(query), count_of(shared)});
    const std::string sources = e.add("Div", {e.positions(query.tensor, 1), run});
    return {e.add("Gather", {shared.tensor, sources}, {{"axis", int64_t{1}}}), query.count, shared.size};
  }

  std::string scores_of(const Heads& query, const Heads& key, bool has_scale, std::string_view causal) {
    if (!has_scale && query.size == kDynamic)
      fail_input("without a scale, a dynamic head size is not supported");
    const float scale = has_scale ? e.node.real("scale", 1) : 1 / std::sqrt(static_cast<float>(query.size));
    const std::string products = e.add("MatMul", {query.tensor, e.transpose(key.tensor, {0, 1, 3, 2})});
    const std::string scores = e.add("Mul", {products, number(scale)});
    return e.node.integer(causal, 0) ? e.add("Add", {scores, causal_mask(query, key)}) : scores;
  }

  // Query i sees the keys up to i.
  std::string causal_mask(const Heads& query, const Heads& key) {
    const std::string rows = e.add("Unsqueeze", {e.positions(query.tensor, 2), e.integers({1})});
    const std::string is_later = e.add("Less", {rows, e.positions(key.tensor, 2)});
    const std::string hidden = number(-INFINITY);
    return e.add("Where", {is_later, hidden, number(0)});
  }

  // A query whose every key is masked gets zeros.
  std::string masked_softmax(const std::string& scores) {
    std::string mask = operand(3);
    if (e.type(3).type == DType::Bool) mask = e.add("Where", {mask, number(0), number(-INFINITY)});
    const std::string weights = e.add("Softmax", {e.add("Add", {scores, mask})});
    return e.add("Where", {e.add("IsNaN", {weights}), number(0), weights});
  }

  // ONNX Runtime's mask is each sample's number of keys, or 1 for each key that is seen.
  std::string padding_mask(size_t input, const Heads& key) {
    expect_rank(e.type(input), "the mask", 1, 3);
    const int64_t rank = e.type(input).rank();
    std::string is_seen;
    if (rank == 1) {
      const std::string counts = e.reshape_to(e.cast(e.input(input), DType::Int64),
                                              {e.dimensions(key.tensor, 0, 1), e.integers({1, 1, 1})});
      is_seen = e.add("Less", {e.positions(key.tensor, 2), counts});
    } else {
      is_seen = e.add("Unsqueeze",
                      {e.cast(e.input(input), DType::Bool), e.integers(rank == 2 ? Shape{1, 2} : Shape{1})});
    }
    return e.add("Where", {is_seen, number(0), number(e.node.real("mask_filter_value", -10000))});
  }

  // Q, K and V are [batch, tokens, width].
  void write_on_rows(const TensorList& rows, int64_t query_width, size_t mask, size_t bias) {
    const Heads query = split_heads(rows[0], query_width, "num_heads"),
                key = split_heads(rows[1], query_width, "num_heads"),
                value = split_heads(rows[2], kDynamic, "num_heads");
    const std::string products = scores_of(query, key, e.node.real("scale", 0) != 0, "unidirectional");
    std::string scores = e.plus(products, operand(bias));
    if (e.node.has_input(mask)) scores = e.add("Add", {scores, padding_mask(mask, key)});
    finish(join_heads(e.add("MatMul", {e.add("Softmax", {scores}), value.tensor})));
  }

  Expansion& e;
};

}  // namespace

std::vector<Composite> attention_composites() {
  return {
      {.name = "Attention",
       .expand = [](Expansion& e) { AttentionWriter(e).write_onnx(); },
       .most_inputs = 7,
       .attributes = {"is_causal", "kv_num_heads", "q_num_heads", "qk_matmul_output_mode", "scale", "softcap",
                      "softmax_precision"},
       .parts = "MatMul and Softmax",
       .limits = "No cache, soft cap, window or further outputs"},
      {.name = "com.microsoft.Attention",
       .expand = [](Expansion& e) { AttentionWriter(e).write_projecting(); },
       .most_inputs = 7,
       .attributes = {"do_rotary", "mask_filter_value", "num_heads", "qkv_hidden_sizes", "scale",
                      "unidirectional"},
       .parts = "MatMul and Softmax",
       .limits = "No cache, rotation, or mask of starts and ends"},
      {.name = "com.microsoft.MultiHeadAttention",
       .expand = [](Expansion& e) { AttentionWriter(e).write_multi_head(); },
       .most_inputs = 8,
       .attributes = {"mask_filter_value", "num_heads", "scale", "unidirectional"},
       .parts = "MatMul and Softmax",
       .limits = "No cache, packed inputs, or mask of starts and ends"},
  };
}

}  // namespace octavo::ops
