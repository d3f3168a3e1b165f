#include "compiler/memory/branches.h"

#include <algorithm>

#include "tensor/dtype.h"

namespace octavo::compiler {
namespace {

using namespace ir;
using namespace runtime;

// The bytes of each row of its owner that a step touches. The parts of a Concat lie side by side in them.
struct Access {
  size_t step, first = 0, end = SIZE_MAX;

  bool overlaps(const Access& other) const { return first < other.end && other.first < end; }
};

Access access_of(const Program& program, ValueId id, size_t step) {
  const Value &value = program[id], &owner = program[program.owner(id)];
  const size_t row = owner.pitch * size_of(owner.type), size = size_of(value.type);
  if (row == 0 || value.pitch * size != row) return {step};
  const size_t first = value.offset % row, end = first + padded_pitch(value.type, value.channels()) * size;
  return end <= row ? Access{step, first, end} : Access{step};
}

class BranchDealer {
 public:
  BranchDealer(const Program& program, std::span<Step> steps, const Rates& rates)
      : program_(program),
        steps_(steps),
        rates_(rates),
        reads_(program.values.size()),
        writes_(program.values.size()) {}

  void deal(size_t index) {
    Step& step = steps_[index];
    // A step that fills the device gains nothing from company, and would lose its input from the cache.
    const bool runs_alone = rates_.branches == 1 || step.is_fallback || step.estimated_ms > rates_.filling_ms;
    Frontier needed = runs_alone ? last_ : conflicts_of(index);
    needed.join(last_alone_);
    if (!runs_alone) step.branch = soonest_branch(needed);
    end_ms_.push_back(start_ms(needed, step.branch) + step.estimated_ms);
    needed.ends[step.branch] = last_.ends[step.branch];
    wait_for(needed, step);
    last_.include(index, step);
    if (runs_alone) last_alone_ = last_;
  }

 private:
  // The earlier steps that write what this one touches, or read what it writes.
  Frontier conflicts_of(size_t index) {
    const Step& step = steps_[index];
    Frontier found;
    const auto search = [&](const std::vector<Access>& earlier, const Access& own) {
      for (const Access& other : earlier) {
        if (other.step != index && other.overlaps(own)) found.include(other.step, steps_[other.step]);
      }
    };
    for (const ValueId id : step.reads) {
      const ValueId owner = program_.owner(id);
      search(writes_[owner], reads_[owner].emplace_back(access_of(program_, id, index)));
    }
    for (const ValueId id : step.writes) {
      const ValueId owner = program_.owner(id);
      const Access own = writes_[owner].emplace_back(access_of(program_, id, index));
      search(writes_[owner], own);
      search(reads_[owner], own);
    }
    if (step.kernel && step.kernel->workspace_bytes() > 0) {
      if (workspace_user_) found.include(*workspace_user_, steps_[*workspace_user_]);
      workspace_user_ = index;
    }
    return found;
  }

  double end_ms(const Frontier& frontier, int branch) const {
    return frontier.ends[branch] ? end_ms_[frontier.ends[branch] - 1] : 0;
  }

  double start_ms(const Frontier& needed, int branch) const {
    double start = end_ms(last_, branch);
    for (int other = 0; other < rates_.branches; ++other)
      start = std::max(start, end_ms(needed, other) + (other == branch ? 0 : rates_.handover_ms));
    return start;
  }

  // A step that does not go on from one that it needs also owes the handover of joining the others again.
  int soonest_branch(const Frontier& needed) const {
    const auto cost = [&](int branch) {
      const bool goes_on = branch == 0 || (last_.ends[branch] && needed.ends[branch] == last_.ends[branch]);
      return start_ms(needed, branch) + (goes_on ? 0 : rates_.handover_ms);
    };
    int best = 0;
    for (int branch = 1; branch < rates_.branches; ++branch) {
      if (cost(branch) < cost(best)) best = branch;
    }
    return best;
  }

  // Lists only the steps that no other one implies.
  void wait_for(const Frontier& needed, Step& step) const {
    for (const uint32_t end : needed.ends) {
      if (end) step.ended.join(steps_[end - 1].ended);
    }
    for (int i = 0; i < rates_.branches; ++i) {
      const int branch = (step.branch + i) % rates_.branches;
      if (needed.ends[branch] > step.ended.ends[branch]) step.after.push_back(needed.ends[branch] - 1);
    }
    step.ended.join(needed);
  }

  const Program& program_;
  std::span<Step> steps_;
  const Rates& rates_;
  // By the value that owns the memory. Steps that run alone are left out, as all later ones wait for them.
  std::vector<std::vector<Access>> reads_, writes_;
  std::optional<size_t> workspace_user_;
  std::vector<double> end_ms_;
  Frontier last_, last_alone_;
};

}  // namespace

void assign_branches(const Program& program, std::span<Step> steps, const Rates& rates) {
  BranchDealer dealer(program, steps, rates);
  for (size_t index = 0; index < steps.size(); ++index) dealer.deal(index);
}

}  // namespace octavo::compiler
