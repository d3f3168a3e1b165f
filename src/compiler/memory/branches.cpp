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

// A step that fills the device gains nothing from company, and would lose its input from the cache.
bool runs_alone(const Step& step, const Rates& rates) {
  return rates.branches == 1 || step.is_fallback || step.estimated_ms > rates.filling_ms;
}

// For each step, the earlier ones that write what it touches, or read what it writes. Steps that run alone
// are left out, as all later ones wait for them.
std::vector<std::vector<size_t>> conflicts_of(const Program& program, std::span<const Step> steps,
                                              const Rates& rates) {
  std::vector<std::vector<size_t>> conflicts(steps.size());
  // By the value that owns the memory.
  std::vector<std::vector<Access>> reads(program.values.size()), writes(program.values.size());
  std::optional<size_t> workspace_user;
  for (size_t index = 0; index < steps.size(); ++index) {
    const Step& step = steps[index];
    if (runs_alone(step, rates)) continue;
    const auto search = [&](const std::vector<Access>& earlier, const Access& own) {
      for (const Access& other : earlier) {
        if (other.step != index && other.overlaps(own)) conflicts[index].push_back(other.step);
      }
    };
    for (const ValueId id : step.reads) {
      const ValueId owner = program.owner(id);
      search(writes[owner], reads[owner].emplace_back(access_of(program, id, index)));
    }
    for (const ValueId id : step.writes) {
      const ValueId owner = program.owner(id);
      const Access own = writes[owner].emplace_back(access_of(program, id, index));
      search(writes[owner], own);
      search(reads[owner], own);
    }
    if (step.kernel && step.kernel->workspace_bytes() > 0) {
      if (workspace_user) conflicts[index].push_back(*workspace_user);
      workspace_user = index;
    }
  }
  return conflicts;
}

class BranchDealer {
 public:
  BranchDealer(const Program& program, std::span<Step> steps, const Rates& rates)
      : steps_(steps),
        rates_(rates),
        conflicts_(conflicts_of(program, steps, rates)),
        path_ms_(steps.size()),
        heirs_(steps.size()) {
    for (size_t index = steps.size(); index-- > 0;) {
      path_ms_[index] += steps[index].estimated_ms;
      for (const size_t earlier : conflicts_[index]) {
        if (path_ms_[index] < path_ms_[earlier]) continue;
        path_ms_[earlier] = path_ms_[index];
        heirs_[earlier] = index;
      }
    }
  }

  void deal(size_t index) {
    Step& step = steps_[index];
    const bool is_alone = runs_alone(step, rates_);
    Frontier needed = is_alone ? last_ : last_alone_;
    for (const size_t earlier : conflicts_[index]) needed.include(earlier, steps_[earlier]);
    if (!is_alone) step.branch = soonest_branch(index, needed);
    end_ms_.push_back(start_ms(needed, step.branch) + step.estimated_ms);
    needed.ends[step.branch] = last_.ends[step.branch];
    wait_for(needed, step);
    last_.include(index, step);
    if (is_alone) last_alone_ = last_;
    charge(step);
  }

 private:
  // Beside other steps, a launch is hidden. The work is not, since they share the device.
  void charge(Step& step) {
    constexpr double kLeastShare = 0.25;
    const double delay = end_ms_.back() - latest_ms_, alone = step.estimated_ms;
    latest_ms_ = std::max(latest_ms_, end_ms_.back());
    if (rates_.branches > 1)
      step.estimated_ms = std::max({delay, alone - rates_.launch_ms, kLeastShare * alone});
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

  // How much longer than this step's path is that of a later step, which is to go on from the branch's last
  // one.
  double slack_ms(int branch, size_t index) const {
    const size_t heir = last_.ends[branch] ? heirs_[last_.ends[branch] - 1] : 0;
    return heir > index ? std::max(path_ms_[heir] - path_ms_[index], 0.0) : 0;
  }

  // A step that does not go on from one that it needs also owes the handover of joining the others again. It
  // makes way for a longer path if it has the slack to pay for that.
  int soonest_branch(size_t index, const Frontier& needed) const {
    const auto cost = [&](int branch) {
      const bool goes_on = branch == 0 || (last_.ends[branch] && needed.ends[branch] == last_.ends[branch]);
      return start_ms(needed, branch) + (goes_on ? 0 : rates_.handover_ms) + slack_ms(branch, index);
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

  std::span<Step> steps_;
  const Rates& rates_;
  std::vector<std::vector<size_t>> conflicts_;
  // The longest path of dependent steps that starts at each one, and the next step on it, or 0.
  std::vector<double> path_ms_;
  std::vector<size_t> heirs_;
  std::vector<double> end_ms_;
  double latest_ms_ = 0;
  Frontier last_, last_alone_;
};

}  // namespace

void assign_branches(const Program& program, std::span<Step> steps, const Rates& rates) {
  BranchDealer dealer(program, steps, rates);
  for (size_t index = 0; index < steps.size(); ++index) dealer.deal(index);
}

}  // namespace octavo::compiler
