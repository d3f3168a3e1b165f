#include "ops/body.h"

#include "base/scoped.h"
#include "ops/evaluate.h"
#include "ops/infer.h"
#include "ops/registry.h"

namespace octavo::ops {

BodyRunner body_runner(const Node& node, std::span<const Tensor> inputs) {
  // The plain kernels take about as long for this as a plan takes, and a loop may need one each time round.
  constexpr int64_t kLeastMacs = 1 << 20;
  const BodyRunner* compiled = Scoped<BodyRunner>::current();
  if (compiled && *compiled && operator_of(node).macs(node, KnownInputs(inputs).types(), {}) >= kLeastMacs)
    return *compiled;
  return [](const Graph& body, const NamedTensors& given) { return evaluate(body, given); };
}

}  // namespace octavo::ops
