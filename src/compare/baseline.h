#pragma once

#include "compare/layer_meters.h"
#include "compare/replay.h"
#include "compare/saved_tensors.h"
#include "engine/engine_file.h"

namespace octavo::comparison {

/// A model that stands for the truth. It runs twice on a batch: freely, for the error that the subject has
/// accumulated; and with each result replaced by the subject's, for the error that each layer adds. The
/// subject is never written to, and a bad range counts against the layer that holds its Q, not the next.
class Baseline {
 public:
  /// An engine computes only the tokens that are read, and so must the baseline that it is held against.
  enum class Tokens { All, ThoseRead };

  Baseline(engine::ModelFile file, std::shared_ptr<engine::Device> device, Tokens tokens = Tokens::All);

  const engine::Engine& engine() const { return *engine_; }
  /// Whether it computes a tensor of that name, other than by a Q or a DQ.
  bool has_real(const std::string& tensor) const { return real_tensors_.contains(tensor); }

  /// Plans for these shapes, so that the `wanted` tensors can be read. With `exactly`, one that is stored
  /// only after a Q is kept in float as well.
  void prepare(const NamedShapes& shapes, const compiler::TensorNames& wanted, bool exactly);
  const std::shared_ptr<const runtime::Plan>& plan() const { return plan_; }
  engine::Context& context() { return *context_; }
  /// The one that a tensor is measured at; null if there is none.
  const Probe* probe_of(const std::string& tensor) const;

  /// `edges` are the subject's probes, in the order of their steps, and each has one here of its shape.
  /// Returns the outputs of the free run.
  NamedTensors measure(const data::Batch& batch, const Observation& subject, std::span<const Probe> edges,
                       LayerMeters& meters, SavedTensors* saved);

 private:
  void keep(const NamedShapes& shapes, const compiler::TensorNames& wanted, bool exactly);

  std::shared_ptr<engine::Engine> engine_;
  compiler::TensorNames real_tensors_;
  std::optional<engine::Context> context_;
  std::shared_ptr<const runtime::Plan> plan_;
  std::optional<Replay> replay_;
};

bool is_quantized(const Graph& model);

}  // namespace octavo::comparison
