// TopK in one pass over a row. Elements that beat the k-th best so far gather in a buffer of about 2k, which
// is cut back to k whenever it fills, so the time is linear in any order of the data. Where there are fewer
// rows than workers, long rows are searched in pieces, and the best of those are searched again.

#include "backends/cpu/nodes/kernels.h"
#include "backends/cpu/nodes/tasks.h"

namespace octavo::cpu {
namespace {

template <class Wide>
class TopKKernel final : public runtime::Kernel {
 public:
  TopKKernel(const ir::NodeLayer& layer, const ir::TopKForm& form)
      : layer_(layer),
        form_(form),
        workers_(static_cast<int>(std::min<int64_t>(thread_count(), form.rows.count() * pieces_for(form)))),
        pieces_(pieces_for(form)),
        capacity_(round_up(std::min(form.rows.length, 2 * form.k + kBlock), kBlock)) {}

  size_t workspace_bytes() const override {
    return (workers_ * capacity_ + (pieces_ > 1 ? form_.rows.count() * pieces_ * form_.k : 0)) *
           sizeof(Entry);
  }

  void run(const runtime::Launch& launch) const override {
    const int64_t k = form_.k, length = form_.rows.length;
    if (k == 0) return;
    const std::byte* input = launch.address(layer_.inputs[0]);
    auto* buffers = reinterpret_cast<Entry*>(launch.workspace);
    Entry* finalists = buffers + workers_ * capacity_;
    const auto search_piece = [&](int64_t item, int worker) {
      const int64_t row = item / pieces_, piece = item % pieces_;
      Entry* buffer = buffers + worker * capacity_;
      const int64_t count =
          search(input, row, length * piece / pieces_, length * (piece + 1) / pieces_, buffer);
      if (pieces_ == 1) return finish(launch, row, buffer, count);
      keep_best(buffer, count);
      std::copy_n(buffer, k, finalists + item * k);
    };
    share_items(form_.rows.count() * pieces_, length / pieces_, search_piece, workers_);
    if (pieces_ == 1) return;
    parallel_for(form_.rows.count(),
                 [&](int64_t row, int) { finish(launch, row, finalists + row * pieces_ * k, pieces_ * k); });
  }

 private:
  using Key = ir::SortKey<Wide>;
  // A key above its index, so that one comparison breaks ties too.
  using Entry = std::conditional_t<sizeof(Key) == 4, uint64_t, __uint128_t>;
  // Elements that are tested against the bar at once.
  static constexpr int64_t kBlock = 16;
  // Up to this k, an insertion without branches beats a partition whose branches cannot be predicted.
  static constexpr int64_t kMostInserted = 16;

  static int64_t pieces_for(const ir::TopKForm& form) {
    const int64_t shortest = std::max<int64_t>(16 * form.k, 1 << 14);
    return std::clamp<int64_t>(form.rows.length / shortest, 1, ceil_div(thread_count(), form.rows.count()));
  }

  // Brings the best k to the front, with the worst of them last. A few are sorted as well.
  void keep_best(Entry* entries, int64_t count) const {
    const int64_t k = form_.k;
    if (k > kMostInserted) return std::nth_element(entries, entries + k - 1, entries + count);
    for (int64_t i = 1; i < count; ++i) {
      Entry moving = entries[i];
      for (int64_t j = 0; j < std::min(i, k); ++j) {
        const Entry held = entries[j];
        entries[j] = std::min(held, moving);
        moving = std::max(held, moving);
      }
      entries[i] = moving;
    }
  }

  // Leaves entries in `buffer` among which are the best k of [begin, end), and returns their number.
  int64_t search(const std::byte* input, int64_t row, int64_t begin, int64_t end, Entry* buffer) const {
    const ir::TopKForm form = form_;
    const int64_t start = form.rows.start(row), step = form.rows.inner;
    const auto key_at = [&](int64_t offset) {
      return form.key(ir::load_wide<Wide>(input, form.type, start + offset));
    };
    int64_t count = 0;
    // Until the first cut there is no bar. After it, a tie loses to the earlier element that set the bar.
    bool has_bar = false;
    Key bar = 0;
    for (int64_t first = begin; first < end; first += kBlock) {
      const int64_t size = std::min(kBlock, end - first);
      if (has_bar && step == 1 && size == kBlock) {
        int better = 0;
#pragma omp simd reduction(| : better)
        for (int64_t i = 0; i < kBlock; ++i) better |= key_at(first + i) < bar;
        if (!better) continue;
      }
      if (count + size > capacity_) {
        keep_best(buffer, count);
        count = form.k, has_bar = true, bar = static_cast<Key>(buffer[form.k - 1] >> 32);
      }
      for (int64_t i = first; i < first + size; ++i) {
        const Key key = key_at(i * step);
        buffer[count] = Entry{key} << 32 | static_cast<uint32_t>(i);
        count += !has_bar || key < bar;
      }
    }
    return count;
  }

  void finish(const runtime::Launch& launch, int64_t row, Entry* entries, int64_t count) const {
    const auto output = [&](size_t i) {
      return layer_.outputs[i] == ir::kNoValue ? nullptr : launch.address(layer_.outputs[i]);
    };
    keep_best(entries, count);
    if (form_.k > kMostInserted) std::sort(entries, entries + form_.k);
    for (int64_t place = 0; place < form_.k; ++place) {
      form_.write<Wide>(launch.address(layer_.inputs[0]), row, static_cast<uint32_t>(entries[place]), place,
                        output(0), reinterpret_cast<int64_t*>(output(1)));
    }
  }

  const ir::NodeLayer& layer_;
  ir::TopKForm form_;
  int workers_;
  int64_t pieces_, capacity_;
};

}  // namespace

std::unique_ptr<runtime::Kernel> make_node_kernel(const ir::NodeLayer& layer, const ir::TopKForm& form) {
  return make_in_wide_type<TopKKernel>(layer, form);
}

}  // namespace octavo::cpu
