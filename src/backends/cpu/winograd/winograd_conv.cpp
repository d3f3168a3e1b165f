#include <algorithm>
#include <array>

#include "backends/cpu/conv/work_split.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/platform/caches.h"
#include "backends/cpu/platform/itinerary.h"
#include "backends/cpu/region/finish_rows.h"
#include "backends/cpu/winograd/winograd_tiles.h"
#include "backends/cpu/winograd/winograd_weights.h"
#include "base/parallel.h"
#include "runtime/loaded_epilogue.h"

namespace octavo::cpu {
namespace {

using namespace ir;
using namespace runtime;

// A task spreads a band of tiles over the 36 points. For each strip of outputs it then takes one product a
// point, and gathers those into the sums.
class WinogradKernel final : public Kernel, WeightReader {
 public:
  WinogradKernel(const Setting& setting, const ConvLayer& layer)
      : routines_(setting.routines),
        winograd_(*routines_.winograd),
        geometry_(layer.geometry),
        input_id_(layer.input),
        input_(setting.program[layer.input]),
        weights_(layer, winograd_.multiplier, setting.cache),
        epilogue_(setting.program, layer.epilogue, setting.cache),
        pitch_(round_up(geometry_.input_channels, kLineBytes / 2)),
        strips_(ceil_div(geometry_.output_channels, kChannelGroup)),
        lines_(ceil_div(tile_count(geometry_), kLineTiles)),
        split_(split_work({.lines = lines_,
                           .line_rows = kLineTiles,
                           .strips = strips_,
                           .row_bytes = kTilePoints * 2 * pitch_,
                           .weight_bytes = static_cast<int64_t>(weights_.size()),
                           .most_rows = TileBand::kMostTiles},
                          workers_)),
        band_tiles_(ceil_div(lines_, split_.bands) * kLineTiles),
        // An odd number of cache lines, so that a tile's points do not crowd into a few of the cache's sets.
        input_step_((band_tiles_ * pitch_) | (kLineBytes / 2)),
        sum_step_((band_tiles_ * kSumPitch) | (kLineBytes / 4)),
        padding_(pitch_),
        offsets_(weights_.column_bytes() / 4) {
    for (size_t step = 0; step < offsets_.size(); ++step) offsets_[step] = static_cast<int32_t>(4 * step);
  }

  size_t workspace_bytes() const override { return workers_ * worker_bytes(); }

  void run(const Launch& launch) const override {
    const EpilogueArgs epilogue = epilogue_.bind(launch);
    const WeightReader* next_layer = announce(*this);
    const auto run_task = [&](int64_t task, int worker) {
      const int64_t slice = task / split_.bands;
      auto* sums = reinterpret_cast<int32_t*>(launch.workspace + worker * worker_bytes());
      const Task work{epilogue,
                      launch.address<uint8_t>(input_id_),
                      band_of(task),
                      first_strip(slice),
                      first_strip(slice + 1),
                      reinterpret_cast<int16_t*>(sums + kTilePoints * sum_step_),
                      sums};
      std::span<const int8_t> later_weights;
      if (task + 1 == share_start(task_count(), workers_, worker + 1)) {
        if (next_layer) later_weights = next_layer->first_weights(worker);
      } else if (task + 1 < task_count()) {
        later_weights = task_weights(task + 1);
      }
      spread(work);
      for (int64_t strip = work.first_strip; strip < work.end_strip; ++strip) {
        multiply(work, strip, strip + 1 < work.end_strip ? weights_.bytes(strip + 1, 0) : later_weights);
        gather(work, strip);
      }
    };
    parallel_for(task_count(), run_task, workers_);
  }

 private:
  static constexpr int64_t kLineBytes = 64, kLineTiles = 6;

  struct Task {
    const EpilogueArgs& epilogue;
    const uint8_t* input;
    TileBand band;
    int64_t first_strip, end_strip;
    // Both are [point][tile][channel].
    int16_t* points;
    int32_t* sums;
  };

  TileBand band_of(int64_t task) const {
    const auto start = [&](int64_t band) {
      return std::min(lines_ * band / split_.bands * kLineTiles, tile_count(geometry_));
    };
    return {geometry_, start(task % split_.bands), start(task % split_.bands + 1)};
  }
  size_t worker_bytes() const {
    return round_up(kTilePoints * (4 * sum_step_ + 2 * input_step_), kBufferAlignment);
  }
  int64_t task_count() const { return split_.bands * split_.slices; }
  int64_t first_strip(int64_t slice) const { return strips_ * slice / split_.slices; }
  int64_t strip_channels(int64_t strip) const {
    return std::min<int64_t>(kChannelGroup, geometry_.output_channels - strip * kChannelGroup);
  }
  std::span<const int8_t> task_weights(int64_t task) const {
    return weights_.bytes(first_strip(task / split_.bands), 0);
  }
  std::span<const int8_t> first_weights(int worker) const override {
    const int64_t task = share_start(task_count(), workers_, worker);
    return task < task_count() ? task_weights(task) : std::span<const int8_t>();
  }

  TilePixels pixels_of(const Task& task, const TileBand::Tile& tile) const {
    const Window &height = geometry_.height, &width = geometry_.width;
    const int64_t top = tile.y - height.pad_begin, left = tile.x - width.pad_begin, pitch = input_.pitch;
    const int64_t first = std::max<int64_t>(-left, 0),
                  end = std::min<int64_t>(width.input - left, kTileInputs);
    TilePixels result;
    result.height = tile.height, result.width = tile.width;
    for (int64_t y = top; y < top + kTileInputs; ++y) {
      const uint8_t** line = result.pixels + (y - top) * kTileInputs;
      const int64_t start = ((tile.image * height.input + y) * width.input + left) * pitch;
      const bool has_line = y >= 0 && y < height.input;
      if (has_line && first == 0 && end == kTileInputs) {
        for (int x = 0; x < kTileInputs; ++x) line[x] = task.input + start + x * pitch;
      } else {
        for (int x = 0; x < kTileInputs; ++x)
          line[x] = has_line && x >= first && x < end ? task.input + (start + x * pitch) : padding_.data();
      }
    }
    return result;
  }
  int64_t output_row(const TileBand::Tile& tile, int y, int x) const {
    return (tile.image * geometry_.height.output + tile.y + y) * geometry_.width.output + tile.x + x;
  }

  void spread(const Task& task) const {
    const auto spread_tile = input_.type == DType::Int8 ? winograd_.spread_signed : winograd_.spread_unsigned;
    int16_t* points = task.points;
    for (const TileBand::Tile& tile : task.band.tiles()) {
      spread_tile(pixels_of(task, tile), geometry_.input_channels, points, input_step_);
      points += pitch_;
    }
  }

  void multiply(const Task& task, int64_t strip, std::span<const int8_t> later_weights) const {
    static constexpr std::array<int32_t, kChannelGroup> kZeros{};
    const Multiplier& multiplier = winograd_.multiplier;
    const int64_t panel_columns = multiplier.lanes * multiplier.panel_vectors,
                  channels = strip_channels(strip);
    std::array<const uint8_t*, TileBand::kMostTiles> sources;
    for (int point = 0; point < kTilePoints; ++point) {
      const auto [first, end] = task.band.needing(point);
      const int64_t count = end - first;
      if (count == 0) continue;
      const int16_t* points = task.points + point * input_step_ + first * pitch_;
      for (int64_t i = 0; i < count; ++i) sources[i] = reinterpret_cast<const uint8_t*>(points + i * pitch_);
      const auto own = weights_.bytes(strip, point);
      auto next = point + 1 < kTilePoints ? weights_.bytes(strip, point + 1) : later_weights;
      if (next.size() < own.size()) next = own;
      for (int64_t column = 0; column < channels; column += panel_columns) {
        const int64_t vectors = ceil_div(std::min(panel_columns, channels - column), multiplier.lanes);
        const int64_t at = column * weights_.column_bytes();
        const int64_t bytes = vectors * multiplier.lanes * weights_.column_bytes();
        int32_t* sums = task.sums + point * sum_step_ + first * kSumPitch + column;
        Product product{.sources = sources.data(),
                        .row_count = count,
                        .offsets = offsets_.data(),
                        .steps = std::ssize(offsets_),
                        .vectors = static_cast<int32_t>(vectors),
                        .weights = &own[at],
                        .initial = kZeros.data(),
                        .chunk_bytes = chunk_bytes_,
                        .output = {sums, 4 * kSumPitch, 4 * vectors * multiplier.lanes},
                        .sums = sums};
        // A few tiles are too quick for one stream to fetch the next point's weights.
        const int64_t streams = count < 4 * kLineTiles ? 2 : 1, share = ceil_div(bytes, streams * count);
        product.later_weights = {&next[at], share, share};
        product.later_input = streams == 2 ? Fetch{&next[at + bytes / 2], share, share}
                                           : Fetch{points + input_step_, 2 * pitch_, 2 * pitch_};
        multiplier.multiply(product);
      }
    }
  }

  void place_outputs(const Task& task, const TileBand::Tile tile, int64_t* rows, int32_t* borders) const {
    const int64_t first = output_row(tile, 0, 0), width = geometry_.width.output;
    for (int y = 0; y < kTileOutputs; ++y) {
      for (int x = 0; x < kTileOutputs; ++x)
        rows[y * kTileOutputs + x] = y < tile.height && x < tile.width ? first + y * width + x : -1;
    }
    for (int y = 0; task.epilogue.row_class && y < tile.height; ++y) {
      for (int x = 0; x < tile.width; ++x)
        borders[y * kTileOutputs + x] = border_class(task.epilogue, tile.y + y, tile.x + x);
    }
  }

  void gather(const Task& task, int64_t strip) const {
    constexpr int64_t kBlockRows = 3 * kTileOutputs * kTileOutputs;
    alignas(64) std::array<int32_t, kBlockRows * kSumPitch> sums;
    std::array<int64_t, kBlockRows> rows;
    std::array<int32_t, kBlockRows> borders{};
    Block block{.sums = sums.data(),
                .pitch = kSumPitch,
                .are_integers = true,
                .rows = rows.data(),
                .borders = borders.data(),
                .first_channel = strip * kChannelGroup,
                .channel_count = strip_channels(strip)};
    const auto tiles = task.band.tiles();
    for (size_t i = 0; i < tiles.size(); ++i) {
      const TileBand::Tile& tile = tiles[i];
      winograd_.gather(task.sums + i * kSumPitch, sum_step_, block.channel_count, tile.height, tile.width,
                       &sums[block.row_count * kSumPitch]);
      place_outputs(task, tile, &rows[block.row_count], &borders[block.row_count]);
      block.row_count += kTileOutputs * kTileOutputs;
      if (block.row_count < kBlockRows && i + 1 < tiles.size()) continue;
      routines_.finish(task.epilogue, block);
      block.row_count = 0;
    }
  }

  const Routines& routines_;
  const Winograd& winograd_;
  const ConvGeometry& geometry_;
  ValueId input_id_;
  const Value& input_;
  WinogradWeights weights_;
  LoadedEpilogue epilogue_;
  int64_t chunk_bytes_ = weight_chunk_bytes();
  int workers_ = thread_count();
  int64_t pitch_, strips_, lines_;
  WorkSplit split_;
  int64_t band_tiles_;
  // Elements from one point to the next.
  int64_t input_step_, sum_step_;
  std::vector<uint8_t> padding_;
  std::vector<int32_t> offsets_;
};

// In products of bytes: one of Winograd's, bringing a byte of weights from memory, and spreading or gathering
// a byte of a tile.
struct Costs {
  double product, fetch, spread, gather;
};

// Both times are for one input and one output channel.
bool saves_time(const Routines& routines, const ConvGeometry& g, Costs costs) {
  constexpr double kRunsPenalty = 1.3, kPointBytes = 2 * kTilePoints;
  const auto tiles = static_cast<double>(tile_count(g));
  const double direct =
      static_cast<double>(g.taps() * g.output_rows()) * (routines.dense.sums_in_runs ? kRunsPenalty : 1);
  const double transforms = tiles * (costs.spread / static_cast<double>(g.output_channels) +
                                     costs.gather / static_cast<double>(g.input_channels));
  return kPointBytes * (std::max(costs.product * tiles, costs.fetch) + transforms) < direct;
}

}  // namespace

bool suits_winograd(const Routines& routines, const Program& program, const ConvLayer& layer) {
  const ConvGeometry& g = layer.geometry;
  const auto fits = [](const Window& w) { return w.kernel == 3 && w.stride == 1 && w.dilation == 1; };
  return routines.winograd && g.groups == 1 && !g.transposed && fits(g.height) && fits(g.width) &&
         saves_time(routines, g, {1, 12, 5, 10}) && has_small_sums(layer, program[layer.input]);
}

// With VNNI the transforms of a narrow layer cost more than its products save. Intel's AVX-512 also
// multiplies twice as much for each byte that its L2 cache moves. The costs fit the 3x3 layers of YOLOs and
// DenseNet, on Ice Lake and on Zen 5.
bool favours_winograd(const Routines& routines, const ConvLayer& layer) {
  constexpr Costs kIntel512{1.3, 24, 20, 14}, kOthers{1.2, 12, 16, 24};
  return routines.dense.sums_in_runs ||
         saves_time(routines, layer.geometry, routines.dense.lanes == 16 && !is_amd() ? kIntel512 : kOthers);
}

KernelPointer make_winograd_conv(const Setting& setting, const ConvLayer& layer) {
  return std::make_unique<WinogradKernel>(setting, layer);
}

}  // namespace octavo::cpu
