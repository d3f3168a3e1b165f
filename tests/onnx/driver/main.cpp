// Lets tests/python judge import, export, the kernels and the passes with outside oracles.
//
//   onnx_driver FOLDER...
//
// A folder holds model.onnx and inputs.onnx; tensors travel as the constants of a model that has no nodes.
// The driver adds the files that `run_case` names, or error.txt.

#include <exception>

#include "onnx/export.h"
#include "onnx/import.h"
#include "ops/evaluate.h"
#include "passes/pipeline.h"

namespace octavo {
namespace {

void save_tensors(const std::string& path, const NamedTensors& tensors) {
  Graph graph;
  graph.constants.insert(tensors.begin(), tensors.end());
  write_file(path, onnx::serialize_model(graph));
}

void run_case(const std::string& folder) {
  Graph graph = onnx::load_model(folder + "/model.onnx");
  const auto stored = onnx::load_model(folder + "/inputs.onnx").constants;
  const NamedTensors inputs(stored.begin(), stored.end());
  save_tensors(folder + "/literal.onnx", ops::evaluate(graph, inputs));

  passes::simplify(graph);
  const std::string exported = onnx::serialize_model(graph);
  write_file(folder + "/exported.onnx", exported);

  graph = onnx::parse_model(as_bytes(exported));
  NamedShapes shapes;
  for (const Port& input : graph.inputs) shapes[input.name] = inputs.at(input.name).shape();
  passes::widen_to_fp32(graph);
  passes::specialise(graph, shapes);
  write_file(folder + "/specialised.onnx", onnx::serialize_model(graph));
  save_tensors(folder + "/rewritten.onnx", ops::evaluate(graph, inputs));
}

}  // namespace
}  // namespace octavo

int main(int argc, char** argv) {
  for (const std::string folder : std::span(argv + 1, argc - 1)) {
    try {
      octavo::run_case(folder);
    } catch (const std::exception& error) {
      octavo::write_file(folder + "/error.txt", error.what());
    }
  }
}
