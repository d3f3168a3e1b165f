#include "ops/body.h"

#include "base/scoped.h"
#include "graph/qdq.h"
#include "graph/subgraphs.h"
#include "ops/evaluate.h"
#include "ops/infer.h"
#include "ops/registry.h"

namespace octavo::ops {

bool has_quantized_body(const Node& node) {
  return any_node_in(node, [](const Node& inner) { return inner.op == kDequantize; });
}

BodyRunner body_runner(const Node& node, std::span<const Tensor> inputs) {
  // The plain kernels take about as long for this as a plan takes, and a loop may need one each time round.
  constexpr int64_t kLeastMacs = 1 << 20;
  if (const BodyTap* tap = Scoped<BodyTap>::current(); tap && tap->run) return tap->run;
  const auto is_worth_compiling = [&] {
    return has_quantized_body(node) ||
           operator_of(node).macs(node, KnownInputs(inputs).types(), {}) >= kLeastMacs;
  };
  const BodyRunner* compiled = Scoped<BodyRunner>::current();
  if (compiled && *compiled && is_worth_compiling()) return *compiled;
  return [](const Graph& body, const NamedTensors& given) { return evaluate(body, given); };
}

}  // namespace octavo::ops
