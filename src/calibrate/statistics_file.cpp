#include "calibrate/statistics_file.h"

#include <cmath>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "base/hash.h"

namespace octavo::calibrate {
namespace {

constexpr std::string_view kStatisticsMagic = "\x89OCSTAT\n";
constexpr uint64_t kStatisticsFormat = 1;

struct FieldWriter {
  template <class T>
  void field(const T& value) {
    bytes += as_text(std::as_bytes(std::span(&value, 1)));
  }

  std::string bytes;
};

struct FieldReader {
  Bytes take(uint64_t count) {
    if (count > rest.size()) fail_input("the statistics are damaged");
    return std::exchange(rest, rest.subspan(count)).first(count);
  }
  template <class T>
  void field(T& value) {
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
  }
  uint64_t number() {
    uint64_t value = 0;
    field(value);
    return value;
  }

  Bytes rest;
};

// The one statement of a tensor's fields, for reading and for writing.
template <class Archive, class Tensor>
void transfer(Archive& archive, Tensor& tensor) {
  const auto transfer_histogram = [&](auto& histogram) {
    archive.field(histogram.exponent);
    for (auto& count : histogram.counts) archive.field(count);
  };
  archive.field(tensor.values_per_channel);
  archive.field(tensor.zeros);
  if (tensor.detail >= Detail::Histogram) transfer_histogram(tensor.histogram);
  for (auto& channel : tensor.channels) {
    archive.field(channel.min);
    archive.field(channel.max);
    archive.field(channel.sum);
    if (tensor.detail == Detail::ChannelHistograms) transfer_histogram(channel.histogram);
  }
}

TensorStatistics read_tensor_statistics(FieldReader& reader) {
  const uint64_t channels = reader.number(), detail = reader.number();
  const bool by_channel = detail == static_cast<uint64_t>(Detail::ChannelHistograms);
  const uint64_t bytes_a_channel = by_channel ? 16 * TensorStatistics::kChannelBins : 24;
  if (channels == 0 || channels > reader.rest.size() / bytes_a_channel || detail > 2)
    fail_input("the statistics are damaged");
  TensorStatistics tensor(static_cast<int64_t>(channels), static_cast<Detail>(detail));
  transfer(reader, tensor);
  const auto is_sound = [](const Histogram& histogram) {
    return histogram.exponent >= Histogram::kLeastExponent && histogram.exponent <= 128;
  };
  for (const ChannelStatistics& channel : tensor.channels) {
    const bool sound = std::isfinite(channel.min) && std::isfinite(channel.max) && channel.min <= channel.max;
    if (!sound || !is_sound(channel.histogram) || !is_sound(tensor.histogram))
      fail_input("the statistics are damaged");
  }
  return tensor;
}

}  // namespace

std::string serialize_statistics(const Statistics& statistics) {
  FieldWriter writer{std::string(kStatisticsMagic)};
  for (const uint64_t number :
       {kStatisticsFormat, statistics.model_hash, statistics.samples, uint64_t{statistics.tensors.size()}})
    writer.field(number);
  for (const auto& [name, tensor] : statistics.tensors) {
    writer.field(uint64_t{name.size()});
    writer.bytes += name;
    writer.field(uint64_t{tensor.channels.size()});
    writer.field(static_cast<uint64_t>(tensor.detail));
    transfer(writer, tensor);
  }
  writer.field(hash_bytes(as_bytes(writer.bytes)));
  return std::move(writer.bytes);
}

Statistics parse_statistics(Bytes bytes) {
  if (!as_text(bytes).starts_with(kStatisticsMagic))
    fail_input("this is not a statistics file, as --save-stats writes");
  FieldReader reader{bytes.subspan(kStatisticsMagic.size())};
  if (const uint64_t format = reader.number(); format != kStatisticsFormat) {
    fail_input("the statistics have format {}, and this Octavo reads format {}; use a newer Octavo", format,
               kStatisticsFormat);
  }
  if (FieldReader{bytes.last(8)}.number() != hash_bytes(bytes.first(bytes.size() - 8)))
    fail_input("the statistics are truncated or damaged");
  Statistics statistics{.model_hash = reader.number(), .samples = reader.number()};
  for (uint64_t remaining = reader.number(); remaining > 0; --remaining) {
    std::string name(as_text(reader.take(reader.number())));
    statistics.tensors.emplace(std::move(name), read_tensor_statistics(reader));
  }
  return statistics;
}

}  // namespace octavo::calibrate
