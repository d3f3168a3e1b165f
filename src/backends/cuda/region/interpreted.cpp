#include <algorithm>
#include <bit>

#include "backends/cuda/region/interpreter.h"
#include "backends/cuda/region/kernels.h"
#include "base/error.h"
#include "expr/tiles.h"
#include "runtime/weight_cache.h"

namespace octavo::cuda {
namespace {

using expr::TileProgram;

class StepEncoder {
 public:
  explicit StepEncoder(const TileProgram& program) : program_(program) {
    for (const TileProgram::Segment& segment : program.segments) {
      const int64_t first = std::ssize(steps);
      for (const TileProgram::Step& step : segment.steps) encode(step);
      if (segment.repeats) steps.push_back({.kind = Kind::Repeat, .number = first});
    }
  }

  std::vector<InterpretedStep> steps;
  std::vector<expr::Memory> memories;

 private:
  using Kind = InterpretedStep::Kind;

  static int16_t slot_of(TileProgram::Operand operand) {
    return static_cast<int16_t>(std::max(operand.slot, 0));
  }

  void add_access(Kind kind, const TileProgram::Access& access, int16_t result, int16_t second) {
    const int64_t memory = std::ranges::find(memories, access.memory) - memories.begin();
    if (memory == std::ssize(memories)) memories.push_back(access.memory);
    const DType type = access.memory.type;
    steps.push_back({kind,
                     {},
                     expr::type_for(type) == expr::Type::Float,
                     type,
                     result,
                     {slot_of(access.base), second},
                     memory});
  }

  void encode(const TileProgram::Step& step) {
    using From = TileProgram::Step::Kind;
    const auto add = [&](Kind kind, int64_t number = 0, int64_t extent = 1) {
      const auto& [a, b, c] = step.operands;
      steps.push_back({kind,
                       step.op,
                       step.type == expr::Type::Float,
                       {},
                       slot_of(step.result),
                       {slot_of(a), slot_of(b), slot_of(c)},
                       number,
                       extent});
    };
    const auto wanted = static_cast<int16_t>(step.from.wanted.slot),
               spare = static_cast<int16_t>(program_.slots);
    switch (step.kind) {
      case From::Constant:
        return add(Kind::Constant,
                   step.type == expr::Type::Float ? std::bit_cast<uint32_t>(step.number) : step.integer);
      case From::Axis: {
        const auto axis = static_cast<size_t>(step.integer);
        const bool is_outer = axis < program_.outer_loops;
        int64_t stride = 1;
        for (size_t i = axis + 1; i < (is_outer ? program_.outer_loops : program_.loops.size()); ++i)
          stride *= program_.loops[i].extent;
        return add(is_outer ? Kind::OuterAxis : Kind::InnerAxis, stride, program_.loops[axis].extent);
      }
      case From::Spread:
        return add(Kind::Move);
      case From::Compute:
      case From::Accumulate:
        return add(Kind::Compute);
      case From::AddScaled:
        return add(Kind::AddScaled, step.integer);
      case From::Check:
        return add(Kind::Check, reinterpret_cast<int64_t>(complaint(step.complaint)));
      case From::Load:
        return add_access(Kind::Load, step.from, slot_of(step.result), wanted);
      case From::Store:
        return add_access(Kind::Store, step.to, 0, slot_of(step.operands[0]));
      case From::Copy:
        add_access(Kind::Load, step.from, spare, wanted);
        return add_access(Kind::Store, step.to, 0, spare);
      case From::Blend:
        fail_internal("a tile of one element has no rows to blend");
    }
  }

  const TileProgram& program_;
};

class InterpretedKernel final : public runtime::Kernel {
 public:
  InterpretedKernel(const expr::Region& region, const StepEncoder& code, int slots,
                    runtime::WeightCache& cache)
      : memories_(code.memories, cache),
        steps_(cache.copy_of(std::as_bytes(std::span(code.steps)))),
        args_{steps_.data<InterpretedStep>(), static_cast<int>(code.steps.size()), region.rows(),
              region.row_length()} {
    const int thread_bytes = slots * InterpreterArgs::kSlotBytes,
              threads = std::min(128, InterpreterArgs::kSharedBytes / thread_bytes);
    if (threads == 0 || memories_.size() > InterpreterArgs::kMostMemories)
      fail_input("it reads {} tensors at once, which is too many for a GPU", memories_.size());
    grid_ = {dim3(static_cast<unsigned>(ceil_div(args_.rows, threads))), threads, threads * thread_bytes};
  }

  void run(const runtime::Launch& launch) const override {
    InterpreterArgs args = args_;
    args.complaint_address = Stream::of(launch).complaint_address();
    memories_.write_addresses(launch, args.memories);
    Stream::of(launch).launch(interpreter_kernel(), grid_, args);
  }

 private:
  RegionMemories memories_;
  runtime::Buffer steps_;
  InterpreterArgs args_;
  Grid grid_;
};

}  // namespace

std::unique_ptr<runtime::Kernel> make_interpreted(const expr::Region& region, runtime::WeightCache& cache) {
  const TileProgram program(region, TileProgram::Tiles::OfOneElement);
  // A Copy passes through one more slot.
  return std::make_unique<InterpretedKernel>(region, StepEncoder(program),
                                             static_cast<int>(program.slots) + 1, cache);
}

}  // namespace octavo::cuda
