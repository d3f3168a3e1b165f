#include <algorithm>
#include <array>

#include "backends/cpu/kernels.h"
#include "backends/cpu/team.h"
#include "backends/cpu/winograd_weights.h"
#include "backends/cpu/work_split.h"
#include "runtime/loaded_epilogue.h"

namespace octavo::cpu {
namespace {

using namespace runtime;

int64_t tiles_along(const Window& window) { return ceil_div(window.output, kTileOutputs); }
int64_t tile_count(const ConvGeometry& g) { return g.batch * tiles_along(g.height) * tiles_along(g.width); }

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
                           .least_rows = kLeastTiles,
                           .most_rows = kMostTiles},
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
      const int64_t index = task % split_.bands, slice = task / split_.bands;
      const int64_t first = lines_ * index / split_.bands * kLineTiles;
      const int64_t end = std::min(lines_ * (index + 1) / split_.bands * kLineTiles, tile_count(geometry_));
      auto* sums = reinterpret_cast<int32_t*>(launch.workspace + worker * worker_bytes());
      const TileBand band{first, end - first, reinterpret_cast<int16_t*>(sums + kTilePoints * sum_step_),
                          sums};
      std::span<const int8_t> later_weights;
      if (task + 1 == share_start(task_count(), workers_, worker + 1)) {
        if (next_layer) later_weights = next_layer->first_weights(worker);
      } else if (task + 1 < task_count()) {
        later_weights = task_weights(task + 1);
      }
      spread(launch.address<uint8_t>(input_id_), band);
      for (int64_t strip = first_strip(slice), end_strip = first_strip(slice + 1); strip < end_strip;
           ++strip) {
        multiply(band, strip, strip + 1 < end_strip ? weights_.bytes(strip + 1, 0) : later_weights);
        gather(band, strip, epilogue);
      }
    };
    share_out(task_count(), run_task, workers_);
  }

 private:
  static constexpr int64_t kLineBytes = 64, kLineTiles = 6, kLeastTiles = 24, kMostTiles = 36;

  struct TileBand {
    int64_t first, count;
    // Both are [point][tile][channel].
    int16_t* inputs;
    int32_t* sums;
  };

  // Of a tile's first output.
  struct Corner {
    int64_t image, y, x;
  };

  Corner corner_of(int64_t tile) const {
    const int64_t across = tiles_along(geometry_.width), down = tiles_along(geometry_.height);
    return {tile / across / down, tile / across % down * kTileOutputs, tile % across * kTileOutputs};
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

  void spread(const uint8_t* input, const TileBand& band) const {
    const Window &height = geometry_.height, &width = geometry_.width;
    const auto spread_tile = input_.type == DType::Int8 ? winograd_.spread_signed : winograd_.spread_unsigned;
    for (int64_t tile = 0; tile < band.count; ++tile) {
      const Corner corner = corner_of(band.first + tile);
      std::array<const uint8_t*, kTilePoints> pixels;
      for (int i = 0; i < kTileInputs; ++i) {
        for (int j = 0; j < kTileInputs; ++j) {
          const int64_t y = corner.y + i - height.pad_begin, x = corner.x + j - width.pad_begin;
          const bool inside = y >= 0 && y < height.input && x >= 0 && x < width.input;
          pixels[i * kTileInputs + j] =
              inside ? input + ((corner.image * height.input + y) * width.input + x) * input_.pitch
                     : padding_.data();
        }
      }
      spread_tile(pixels.data(), geometry_.input_channels, band.inputs + tile * pitch_, input_step_);
    }
  }

  void multiply(const TileBand& band, int64_t strip, std::span<const int8_t> later_weights) const {
    static constexpr std::array<int32_t, kChannelGroup> kZeros{};
    const Multiplier& multiplier = winograd_.multiplier;
    const int64_t panel_columns = multiplier.lanes * multiplier.panel_vectors,
                  channels = strip_channels(strip);
    std::array<const uint8_t*, kMostTiles> sources;
    for (int point = 0; point < kTilePoints; ++point) {
      for (int64_t tile = 0; tile < band.count; ++tile)
        sources[tile] = reinterpret_cast<const uint8_t*>(band.inputs + point * input_step_ + tile * pitch_);
      const auto own = weights_.bytes(strip, point);
      auto next = point + 1 < kTilePoints ? weights_.bytes(strip, point + 1) : later_weights;
      if (next.size() < own.size()) next = own;
      for (int64_t column = 0; column < channels; column += panel_columns) {
        const int64_t vectors = ceil_div(std::min(panel_columns, channels - column), multiplier.lanes);
        const int64_t at = column * weights_.column_bytes();
        // Each of the two streams fetches half of the same panel of the next point.
        const int64_t half = vectors * multiplier.lanes * weights_.column_bytes() / 2;
        const int64_t share = ceil_div(half, band.count);
        multiplier.multiply({.sources = sources.data(),
                             .row_count = band.count,
                             .offsets = offsets_.data(),
                             .steps = std::ssize(offsets_),
                             .vectors = static_cast<int32_t>(vectors),
                             .weights = &own[at],
                             .initial = kZeros.data(),
                             .later_weights = {&next[at], share, share},
                             .later_input = {&next[at + half], share, share},
                             .sums = band.sums + point * sum_step_ + column});
      }
    }
  }

  void gather(const TileBand& band, int64_t strip, const EpilogueArgs& epilogue) const {
    constexpr int64_t kBlockTiles = 3, kTilePixels = kTileOutputs * kTileOutputs;
    const int64_t height = geometry_.height.output, width = geometry_.width.output;
    alignas(64) std::array<int32_t, kBlockTiles * kTilePixels * kSumPitch> sums;
    std::array<int64_t, kBlockTiles * kTilePixels> rows;
    std::array<int32_t, kBlockTiles * kTilePixels> borders;
    for (int64_t first = 0; first < band.count; first += kBlockTiles) {
      int64_t row = 0;
      for (int64_t tile = first; tile < std::min(first + kBlockTiles, band.count); ++tile) {
        winograd_.gather(band.sums + tile * kSumPitch, sum_step_, strip_channels(strip),
                         &sums[row * kSumPitch]);
        const Corner corner = corner_of(band.first + tile);
        for (int64_t y = corner.y; y < corner.y + kTileOutputs; ++y) {
          for (int64_t x = corner.x; x < corner.x + kTileOutputs; ++x, ++row) {
            const bool exists = y < height && x < width;
            rows[row] = exists ? (corner.image * height + y) * width + x : -1;
            borders[row] = exists ? border_class(epilogue, y, x) : 0;
          }
        }
      }
      routines_.finish(epilogue, {.sums = sums.data(),
                                  .pitch = kSumPitch,
                                  .are_integers = true,
                                  .row_count = row,
                                  .rows = rows.data(),
                                  .borders = borders.data(),
                                  .first_channel = strip * kChannelGroup,
                                  .channel_count = strip_channels(strip)});
    }
  }

  const Routines& routines_;
  const Winograd& winograd_;
  const ConvGeometry& geometry_;
  ValueId input_id_;
  const Value& input_;
  WinogradWeights weights_;
  LoadedEpilogue epilogue_;
  int workers_ = worker_count();
  int64_t pitch_, strips_, lines_;
  WorkSplit split_;
  int64_t band_tiles_;
  // Elements from one point to the next.
  int64_t input_step_, sum_step_;
  std::vector<uint8_t> padding_;
  std::vector<int32_t> offsets_;
};

// Both times are in products of bytes, for one input and one output channel.
bool saves_time(const Routines& routines, const ConvGeometry& g) {
  // What it costs to bring a byte of weights from memory, and to spread or gather a byte of a tile.
  constexpr double kFetch = 12, kSpread = 5, kGather = 10;
  constexpr double kRunsPenalty = 1.3, kPointBytes = 2 * kTilePoints;
  const auto tiles = static_cast<double>(tile_count(g));
  const double direct =
      static_cast<double>(g.taps() * g.output_rows()) * (routines.dense.sums_in_runs ? kRunsPenalty : 1);
  const double transforms = tiles * (kSpread / static_cast<double>(g.output_channels) +
                                     kGather / static_cast<double>(g.input_channels));
  return kPointBytes * (std::max(tiles, kFetch) + transforms) < direct;
}

}  // namespace

bool suits_winograd(const Routines& routines, const Program& program, const ConvLayer& layer) {
  const ConvGeometry& g = layer.geometry;
  const auto fits = [](const Window& w) { return w.kernel == 3 && w.stride == 1 && w.dilation == 1; };
  return routines.winograd && g.groups == 1 && !g.transposed && fits(g.height) && fits(g.width) &&
         saves_time(routines, g) && has_small_sums(layer, program[layer.input]);
}

KernelPointer make_winograd_conv(const Setting& setting, const ConvLayer& layer) {
  return std::make_unique<WinogradKernel>(setting, layer);
}

}  // namespace octavo::cpu
