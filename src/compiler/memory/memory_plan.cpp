#include "compiler/memory/memory_plan.h"

#include <algorithm>

namespace octavo::compiler {
namespace {

using namespace ir;
using namespace runtime;

// Best fit, in a space that grows at its end. A gap is free only for steps that wait for its last users, so
// neighbouring gaps are joined only as they are taken.
class GapAllocator {
 public:
  size_t take(size_t bytes, const Frontier& ended) {
    size_t best_offset = 0, best_size = SIZE_MAX, run_offset = 0, run_end = 0;
    const auto close_run = [&] {
      const size_t size = run_end - run_offset;
      if (size >= bytes && size < best_size) best_offset = run_offset, best_size = size;
    };
    for (const auto& [offset, gap] : gaps_) {
      if (!ended.contains(gap.users)) continue;
      if (offset != run_end) close_run(), run_offset = offset;
      run_end = offset + gap.bytes;
    }
    close_run();
    if (best_size == SIZE_MAX) best_offset = run_end == end_ ? run_offset : end_;
    occupy(best_offset, best_offset + bytes);
    return best_offset;
  }

  void give_back(size_t offset, size_t bytes, const Frontier& users) { gaps_[offset] = {bytes, users}; }

  size_t end() const { return end_; }

 private:
  struct Gap {
    size_t bytes = 0;
    Frontier users;
  };

  void occupy(size_t first, size_t end) {
    for (auto gap = gaps_.lower_bound(first); gap != gaps_.end() && gap->first < end;
         gap = gaps_.erase(gap)) {
      const size_t gap_end = gap->first + gap->second.bytes;
      if (gap_end > end) give_back(end, gap_end - end, gap->second.users);
    }
    end_ = std::max(end_, end);
  }

  std::map<size_t, Gap> gaps_;  // By offset.
  size_t end_ = 0;
};

struct Lifetime {
  // What has ended before any step writes the value.
  std::optional<Frontier> before;
  Frontier users;
  size_t last_step = 0;
};

std::map<ValueId, Lifetime> lifetimes_of(const Program& program, std::span<const Step> steps) {
  std::map<ValueId, Lifetime> lifetimes;
  for (size_t i = 0; i < steps.size(); ++i) {
    for (const auto* ids : {&steps[i].reads, &steps[i].writes}) {
      for (const ValueId id : *ids) {
        Lifetime& life = lifetimes[program.owner(id)];
        life.users.include(i, steps[i]);
        life.last_step = i;
        if (ids == &steps[i].reads) continue;
        if (!life.before) life.before = steps[i].ended;
        life.before->intersect(steps[i].ended);
      }
    }
  }
  return lifetimes;
}

}  // namespace

MemoryPlan plan_memory(const Program& program, std::span<const Step> steps) {
  std::map<ValueId, Lifetime> lifetimes = lifetimes_of(program, steps);
  for (const auto* ports : {&program.inputs, &program.outputs}) {
    for (const ValueId id : *ports) lifetimes[program.owner(id)].last_step = steps.size();
  }
  std::vector<std::vector<ValueId>> released_after(steps.size() + 1);
  for (const auto& [id, life] : lifetimes) {
    if (!program[id].constant) released_after[life.last_step].push_back(id);
  }

  MemoryPlan plan;
  GapAllocator space;
  const auto room_for = [&](ValueId owner) {
    return round_up(std::max<size_t>(program[owner].byte_size(), 1), kBufferAlignment);
  };
  const auto place = [&](ValueId id) {
    const ValueId owner = program.owner(id);
    if (!plan.offsets.contains(owner))
      plan.offsets[owner] = space.take(room_for(owner), lifetimes[owner].before.value_or(Frontier{}));
  };
  std::ranges::for_each(program.inputs, place);
  size_t workspace = 0;
  for (size_t i = 0; i < steps.size(); ++i) {
    std::ranges::for_each(steps[i].writes, place);
    for (const ValueId id : released_after[i])
      space.give_back(plan.offsets.at(id), room_for(id), lifetimes[id].users);
    if (steps[i].kernel) workspace = std::max(workspace, steps[i].kernel->workspace_bytes());
  }
  plan.workspace_offset = space.end();
  plan.bytes = space.end() + workspace;
  return plan;
}

}  // namespace octavo::compiler
