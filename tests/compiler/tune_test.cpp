#include "compiler/tune/tune.h"

#include "backends/reference/backend.h"
#include "compiler/compiled_model.h"
#include "runtime/host_backend.h"

namespace octavo::test {
namespace {

using namespace ir;
using namespace runtime;

// Its kernels advance a clock of their own, so that the test does not depend on real time.
class PretendBackend final : public HostBackend {
 public:
  /// One of the measurements, counted from 1, is held up as if by another program.
  explicit PretendBackend(int held_up = 0) : clock_{.held_up = held_up} {}

  std::string kind() const override { return "pretend"; }
  std::string description() const override { return ""; }

  std::unique_ptr<Stream> open_stream() const override {
    return std::make_unique<ClockedStream>(HostBackend::open_stream(), clock_);
  }

  std::vector<Tactic> tactics(const Program& program, size_t position) const override {
    const auto costing = [&](std::string name, double cost, bool works) {
      const auto make = reference::open_backend()->tactics(program, position)[0].make;
      return Tactic{std::move(name), [=, this](WeightCache& cache) {
                      return std::make_unique<Costed>(works ? make(cache) : nullptr, cost, clock_.now);
                    }};
    };
    return {costing("slow", 3, true), costing("quick", 2, true), costing("idle", 1, false)};
  }

 private:
  struct Clock {
    double now = 0;
    int held_up = 0;
  };

  struct Costed final : Kernel {
    Costed(std::unique_ptr<Kernel> inner, double cost, double& clock)
        : inner(std::move(inner)), cost(cost), clock(clock) {}
    void run(const Launch& launch) const override {
      clock += cost;
      if (inner) inner->run(launch);
    }
    std::unique_ptr<Kernel> inner;
    double cost;
    double& clock;
  };

  struct ClockedStream final : Stream {
    ClockedStream(std::unique_ptr<Stream> host, Clock& clock) : host(std::move(host)), clock(clock) {}
    void upload(std::byte* device, Bytes bytes) override { host->upload(device, bytes); }
    void download(std::span<std::byte> bytes, const std::byte* device) override {
      host->download(bytes, device);
    }
    void synchronize() override {}
    std::function<void()> record(std::function<void()> enqueue) override { return enqueue; }
    double time(const std::function<void()>& enqueue) override {
      const double start = clock.now;
      enqueue();
      if (--clock.held_up == 0) clock.now += 50;
      return clock.now - start;
    }
    std::unique_ptr<Stream> host;
    Clock& clock;
  };

  mutable Clock clock_;
};

void expect_quick_tactics(int held_up) {
  const auto compiled_at = [](int64_t batch) {
    NetBuilder g(1);
    return compiler::compile(g.finish({g.conv(g.qdq(g.input("x", {batch, 16, 4, 4})), 16, 16, 3, 1)}), {});
  };
  compiler::LoadedBackend primary(std::make_shared<PretendBackend>(held_up));
  compiler::Timings timings;
  compiler::TacticChoices choices;
  compiler::tune(compiled_at(2).program, primary, timings, choices);
  const auto plan = make_plan(compiled_at(3), primary, primary, choices);
  ASSERT_EQ(plan->steps.size(), 3);
  for (const Step& step : plan->steps) EXPECT_EQ(step.tactic, "quick") << held_up;
}

}  // namespace

TEST(Tune, TheQuickestTacticThatIsRightWinsAndOtherSizesBorrowIt) { expect_quick_tactics(0); }

TEST(Tune, AmongWinnersOnlyThoseOfNearbySizesAreMeasured) {
  const auto program_at = [](int64_t batch) {
    NetBuilder g(1);
    return compiler::compile(g.finish({g.conv(g.qdq(g.input("x", {batch, 16, 4, 4})), 16, 16, 3, 1)}), {})
        .program;
  };
  compiler::LoadedBackend primary(std::make_shared<PretendBackend>());
  const Program between = program_at(5);
  const auto tactics = primary.backend->tactics(between, 1);
  const auto winner_with_quick_at = [&](int64_t batch, size_t measurements) {
    compiler::TacticChoices choices;
    choices.record(program_at(4), 1, "slow");
    choices.record(program_at(batch), 1, "quick");
    compiler::Timings timings;
    compiler::tune_among_winners(std::array{&between}, primary, timings, choices);
    EXPECT_EQ(timings.size(), measurements);
    return choices.choose(between, 1, tactics).name;
  };
  EXPECT_EQ(winner_with_quick_at(9, 2), "quick");
  EXPECT_EQ(winner_with_quick_at(40, 0), "slow");
}

TEST(Tune, AttentionBorrowsFromAsManyKeysBeforeAsManyRows) {
  const auto program_of = [](int64_t sequences, int64_t tokens) {
    Program program;
    program.values.push_back(plain_value("result", DType::Float32, {sequences * tokens, 8}));
    AttentionLayer layer{.sequences = sequences, .queries = tokens, .keys = tokens};
    layer.epilogue.outputs.push_back({0});
    program.layers.push_back({.name = "attention", .work = std::move(layer)});
    return program;
  };
  compiler::TacticChoices choices;
  choices.record(program_of(4, 56), 0, "short");
  choices.record(program_of(1, 256), 0, "long");
  const std::vector<Tactic> tactics{{"first"}, {"short"}, {"long"}};
  EXPECT_EQ(choices.choose(program_of(1, 224), 0, tactics).name, "long");
  EXPECT_EQ(choices.choose(program_of(8, 40), 0, tactics).name, "short");
  EXPECT_EQ(choices.choose(program_of(3, 100), 0, tactics).name, "long");
}

TEST(Tune, NoOneMeasurementThatIsHeldUpChangesTheChoice) {
  for (int held_up = 1; held_up < 20; ++held_up) expect_quick_tactics(held_up);
}

}  // namespace octavo::test
