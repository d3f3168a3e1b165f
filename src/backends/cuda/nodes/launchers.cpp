// The operators that sort, scan, scatter, sample or select, which no region can express.

#include <algorithm>
#include <bit>
#include <optional>

#include "backends/cuda/nodes/cum_sum.h"
#include "backends/cuda/nodes/roi_align.h"
#include "backends/cuda/nodes/scatter.h"
#include "backends/cuda/nodes/selection.h"
#include "backends/cuda/nodes/top_k_plan.h"
#include "backends/cuda/tactics.h"
#include "base/error.h"
#include "ir/nodes/forms.h"
#include "tensor/shape.h"

namespace octavo::cuda {
namespace {

class TopKLauncher final : public runtime::Kernel {
 public:
  using Form = ir::TopKForm;

  TopKLauncher(const LayerCursor& cursor, runtime::WeightCache& /*cache*/, const Form& form)
      : layer_(*cursor.layer<ir::NodeLayer>()), plan_(form) {}

  size_t workspace_bytes() const override { return plan_.workspace_bytes(); }

  void run(const runtime::Launch& launch) const override {
    const auto output = [&](size_t i) {
      return layer_.outputs[i] == ir::kNoValue ? nullptr : launch.address(layer_.outputs[i]);
    };
    plan_.enqueue(Stream::of(launch), launch.address(layer_.inputs[0]), output(0),
                  reinterpret_cast<int64_t*>(output(1)), launch.workspace);
  }

 private:
  const ir::NodeLayer& layer_;
  TopKPlan plan_;
};

class CumSumLauncher final : public runtime::Kernel {
 public:
  using Form = ir::CumSumForm;

  CumSumLauncher(const LayerCursor& cursor, runtime::WeightCache& /*cache*/, const Form& form)
      : layer_(*cursor.layer<ir::NodeLayer>()) {
    const ir::Stored wide = form.type == ir::Stored::Float32 ? form.type : ir::Stored::Int64;
    levels_.push_back(level_for(form));
    while (levels_.back().pieces > 1)
      levels_.push_back(level_for({wide, form.rows.with_length(levels_.back().pieces), /*exclusive=*/true}));
  }

  size_t workspace_bytes() const override {
    size_t bytes = 0;
    for (size_t level = 1; level < levels_.size(); ++level) bytes += 2 * level_bytes(level);
    return bytes;
  }

  void run(const runtime::Launch& launch) const override {
    scan(Stream::of(launch), 0, launch.address(layer_.inputs[0]), launch.address(layer_.outputs[0]),
         launch.workspace);
  }

 private:
  static CumSumArgs level_for(const Form& form) {
    // Pieces cost two more launches and a second reading, so they are for long rows that leave the GPU idle.
    constexpr int64_t kBusyThreads = 1 << 16, kPieceStretches = 32, kFewestPieces = 4;
    const auto lanes_for = [](int64_t count, int most) {
      return static_cast<int>(std::bit_ceil<uint64_t>(std::min<int64_t>(count, most)));
    };
    CumSumArgs args{.form = form, .width = lanes_for(form.rows.inner, 32), .piece_length = form.rows.length};
    args.depth = lanes_for(form.rows.length, 32 / args.width);
    if (const int64_t piece = kPieceStretches * args.depth;
        args.threads() < kBusyThreads && form.rows.length > kFewestPieces * piece)
      args.pieces = ceil_div(form.rows.length, piece), args.piece_length = piece;
    return args;
  }

  size_t level_bytes(size_t level) const {
    const Form& form = levels_[level].form;
    return form.rows.elements() * ir::bytes_of(form.type);
  }

  void scan(Stream& stream, size_t level, const void* input, void* output, std::byte* workspace) const {
    CumSumArgs args = levels_[level];
    args.input = input;
    const auto enqueue = [&] {
      stream.launch(cum_sum_kernel(args.form.type), grid_for_items(args.threads()), args);
    };
    if (args.pieces > 1) {
      std::byte* starts = workspace + level_bytes(level + 1);
      args.totals = workspace;
      enqueue();
      scan(stream, level + 1, workspace, starts, starts + level_bytes(level + 1));
      args.totals = nullptr;
      args.starts = starts;
    }
    args.output = output;
    enqueue();
  }

  const ir::NodeLayer& layer_;
  /// Each scans the sums of the pieces of the one before.
  std::vector<CumSumArgs> levels_;
};

class ScatterLauncher final : public runtime::Kernel {
 public:
  using Form = ir::ScatterForm;

  ScatterLauncher(const LayerCursor& cursor, runtime::WeightCache& /*cache*/, const Form& form)
      : layer_(*cursor.layer<ir::NodeLayer>()) {
    const ir::Value& data = cursor.program[layer_.inputs[0]];
    args_ = {.form = form,
             .bytes = static_cast<int64_t>(data.byte_size()),
             .complaint = complaint(fmt::format("{}: an index is outside an axis of the data, which is {}",
                                                layer_.node.label(), format_shape(data.shape)))};
    if (form.mode != ir::ScatterMode::Replace)
      sort_.emplace(ir::TopKForm{ir::Stored::Int64, form.updates, form.updates.length, /*largest=*/false});
  }

  size_t workspace_bytes() const override {
    const size_t list = args_.form.updates.elements() * sizeof(int64_t);
    return sort_ ? 3 * list + sort_->workspace_bytes() : list + args_.form.slices * sizeof(int);
  }

  void run(const runtime::Launch& launch) const override {
    Stream& stream = Stream::of(launch);
    ScatterArgs args = args_;
    const int64_t count = args.form.updates.elements();
    const auto enqueue = [&](ScatterStep step, int64_t items) {
      stream.launch(scatter_kernel(step, args.form.type), grid_for_items(items), args);
    };
    auto* lists = reinterpret_cast<int64_t*>(launch.workspace);
    args.data = launch.address(layer_.inputs[0]);
    args.indices = launch.address(layer_.inputs[1]);
    args.updates = launch.address(layer_.inputs[2]);
    args.output = launch.address(layer_.outputs[0]);
    args.targets = lists;
    args.winners = sort_ ? nullptr : reinterpret_cast<int*>(lists + count);
    args.complaint_address = stream.complaint_address();
    enqueue(ScatterStep::Prepare, std::max(count, ceil_div(args.bytes, ScatterArgs::kCopiedBytes)));
    if (sort_) {
      int64_t *sorted = lists + count, *order = lists + 2 * count;
      sort_->enqueue(stream, lists, sorted, order, reinterpret_cast<std::byte*>(lists + 3 * count));
      args.targets = sorted;
      args.order = order;
    } else {
      enqueue(ScatterStep::Elect, count);
    }
    enqueue(sort_ ? ScatterStep::Reduce : ScatterStep::Replace, count * args.form.width);
  }

 private:
  const ir::NodeLayer& layer_;
  ScatterArgs args_;
  std::optional<TopKPlan> sort_;
};

class RoiAlignLauncher final : public runtime::Kernel {
 public:
  using Form = ir::RoiAlignForm;

  RoiAlignLauncher(const LayerCursor& cursor, runtime::WeightCache& /*cache*/, const Form& form)
      : layer_(*cursor.layer<ir::NodeLayer>()),
        args_{.form = form,
              .bad_index = complaint(fmt::format("{}: a batch index is outside an axis of {}",
                                                 layer_.node.label(), form.images)),
              .too_large =
                  complaint(fmt::format("{}: a region needs too many samples", layer_.node.label()))} {}

  void run(const runtime::Launch& launch) const override {
    Stream& stream = Stream::of(launch);
    RoiAlignArgs args = args_;
    args.input = launch.address<float>(layer_.inputs[0]);
    args.corners = launch.address<float>(layer_.inputs[1]);
    args.batch_indices = launch.address(layer_.inputs[2]);
    if (args.form.is_counted) args.count = launch.address<int64_t>(layer_.inputs[3]);
    args.output = launch.address<float>(layer_.outputs[0]);
    args.complaint_address = stream.complaint_address();
    stream.launch(roi_align_kernel(), grid_for_items(args.form.boxes * args.groups() * args.form.bins()),
                  args);
  }

 private:
  const ir::NodeLayer& layer_;
  RoiAlignArgs args_;
};

Grid blocks_of_a_round(int64_t blocks) { return {dim3(static_cast<unsigned>(blocks)), kRound}; }

class CompactLauncher final : public runtime::Kernel {
 public:
  using Form = ir::CompactForm;

  CompactLauncher(const LayerCursor& cursor, runtime::WeightCache& /*cache*/, const Form& form)
      : layer_(*cursor.layer<ir::NodeLayer>()) {
    // A few steps take less than a second launch. Every block reads every total, which limits their number.
    constexpr int64_t kShortestPiece = int64_t{4} * kRound, kMostPieces = 1024;
    args_ = {form.length, std::max(kShortestPiece, ceil_div(form.length, kMostPieces))};
  }

  size_t workspace_bytes() const override { return pieces() * sizeof(int); }

  void run(const runtime::Launch& launch) const override {
    CompactArgs args = args_;
    args.marks = launch.address<uint8_t>(layer_.inputs[0]);
    args.positions = launch.address<int64_t>(layer_.outputs[0]);
    args.count = launch.address<int64_t>(layer_.outputs[1]);
    if (pieces() > 1) {
      args.totals = reinterpret_cast<int*>(launch.workspace);
      Stream::of(launch).launch(count_marks_kernel(), blocks_of_a_round(pieces()), args);
    }
    Stream::of(launch).launch(place_marks_kernel(), blocks_of_a_round(pieces()), args);
  }

 private:
  int64_t pieces() const { return ceil_div(args_.length, args_.piece_length); }

  const ir::NodeLayer& layer_;
  CompactArgs args_;
};

class SuppressLauncher final : public runtime::Kernel {
 public:
  using Form = ir::SuppressForm;

  SuppressLauncher(const LayerCursor& cursor, runtime::WeightCache& /*cache*/, const Form& form)
      : layer_(*cursor.layer<ir::NodeLayer>()), form_(form) {}

  size_t workspace_bytes() const override {
    return form_.rows() * (form_.row_capacity * (sizeof(ir::CornerBox) + sizeof(int)) +
                           form_.boxes * sizeof(uint64_t) + sizeof(int));
  }

  void run(const runtime::Launch& launch) const override {
    SuppressArgs args{.form = form_,
                      .boxes = launch.address<float>(layer_.inputs[0]),
                      .scores = launch.address<float>(layer_.inputs[1]),
                      .most = launch.address<int64_t>(layer_.inputs[2]),
                      .most_overlap = launch.address<float>(layer_.inputs[3]),
                      .least_score = launch.address<float>(layer_.inputs[4]),
                      .rivals = reinterpret_cast<ir::CornerBox*>(launch.workspace),
                      .result = launch.address<int64_t>(layer_.outputs[0]),
                      .count = launch.address<int64_t>(layer_.outputs[1])};
    args.keys = reinterpret_cast<uint64_t*>(args.rivals + form_.rows() * form_.row_capacity);
    args.kept = reinterpret_cast<int*>(args.keys + form_.rows() * form_.boxes);
    args.kept_counts = args.kept + form_.rows() * form_.row_capacity;
    for (const KernelEntry<SuppressArgs> kernel : {suppress_rows_kernel(), join_rows_kernel()})
      Stream::of(launch).launch(kernel, blocks_of_a_round(form_.rows()), args);
  }

 private:
  const ir::NodeLayer& layer_;
  Form form_;
};

template <class... Launchers>
void offer_for_form(const ir::NodeForm& form, const LayerCursor& cursor, Tactics& tactics) {
  const auto offer = [&]<class Launcher>() {
    if (const auto* own = std::get_if<typename Launcher::Form>(&form))
      tactics.push_back(make_tactic<Launcher>(own->kName, 1, cursor, *own));
  };
  (offer.template operator()<Launchers>(), ...);
}

}  // namespace

void offer_nodes(const LayerCursor& cursor, Tactics& tactics) {
  if (const auto* layer = cursor.layer<ir::NodeLayer>()) {
    offer_for_form<TopKLauncher, CumSumLauncher, ScatterLauncher, RoiAlignLauncher, CompactLauncher,
                   SuppressLauncher>(ir::node_form(cursor.program, *layer), cursor, tactics);
  }
}

}  // namespace octavo::cuda
