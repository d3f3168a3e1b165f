#include "passes/round.h"

#include <utility>

#include "base/scoped.h"
#include "passes/journal.h"

namespace octavo::passes {

Round::Round(Graph& graph)
    : owner_(graph),
      journal_(Scoped<Journal*>::current() ? *Scoped<Journal*>::current() : nullptr),
      transcript_(std::make_unique<Transcript>(std::move(graph))) {
  if (journal_) sweep().notes_ = &notes_;
}

Round::~Round() {
  if (transcript_) owner_ = std::move(transcript_->graph);
}

void Round::finish() && {
  sweep().notes_ = nullptr;
  if (journal_ && sweep().types_) {
    owner_ = graph();
    for (Patch& patch : patches_) {
      for (const Node*& node : patch.removed) node = &owner_.nodes[sweep().index.position(*node)];
    }
    journal_->add(std::move(transcript_));
  } else {
    if (journal_) journal_->add_untyped(*transcript_);
    owner_ = std::move(std::exchange(transcript_, nullptr)->graph);
  }
  if (has_patches()) apply_patches(owner_, std::move(patches_));
}

}  // namespace octavo::passes
