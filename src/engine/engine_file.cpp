#include "engine/engine_file.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/error.h"
#include "base/file_transaction.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/log.h"
#include "base/pages.h"
#include "base/parallel.h"
#include "base/scoped.h"
#include "engine/shapes.h"
#include "engine/tuned_copy.h"
#include "onnx/export.h"
#include "onnx/import.h"

namespace octavo::engine {
namespace {

constexpr std::string_view kEngineMagic = "\x89OCTAVO\n";
// The second is written only for a model that has large constants.
constexpr uint64_t kEngineFormat = 1, kFormatWithExternalData = 2;
constexpr size_t kPageBytes = 4096;

struct Section {
  uint64_t offset = 0;
  uint64_t size = 0;
  uint64_t hash = 0;
};

struct Header {
  char magic[8]{};
  uint64_t format = kEngineFormat;
  uint64_t file_size = 0;
  // The permanent part.
  Section settings;
  Section model;
  // The disposable part. It lists the sections of the packed weights.
  Section cache;
};
static_assert(sizeof(Header) == 96 && std::endian::native == std::endian::little);

// Lays sections out on page boundaries, each followed by the readable bytes that a Buffer promises.
class SectionWriter {
 public:
  Section add(Bytes bytes) {
    const Section section{end_, bytes.size(), hash_bytes(bytes)};
    parts_.emplace_back(end_, bytes);
    end_ = size_with(bytes.size());
    return section;
  }

  size_t size() const { return end_; }
  /// With one more section, of so many bytes.
  size_t size_with(size_t bytes) const { return round_up(end_ + bytes + ir::kBufferAlignment, kPageBytes); }

  void write(const std::string& path, Header header) const {
    header.file_size = end_;
    AtomicFile file(path);
    file.write(std::as_bytes(std::span(&header, 1)));
    for (const auto& [offset, bytes] : parts_) {
      file.write(std::string(offset - file.size(), '\0'));
      file.write(bytes);
    }
    file.write(std::string(end_ - file.size(), '\0'));
    file.commit();
  }

 private:
  std::vector<std::pair<size_t, Bytes>> parts_;
  size_t end_ = kPageBytes;
};

std::string to_cbor(const Json& value) {
  std::string bytes;
  Json::to_cbor(value, bytes);
  return bytes;
}

bool is_whole(Bytes file, const Section& section) {
  const size_t limit = file.size() - ir::kBufferAlignment;
  return section.offset % kPageBytes == 0 && section.offset <= limit &&
         section.size <= limit - section.offset &&
         hash_bytes(file.subspan(section.offset, section.size)) == section.hash;
}

Bytes checked_section(Bytes file, const Section& section, std::string_view what) {
  if (!is_whole(file, section)) fail_input("its {} is damaged", what);
  return file.subspan(section.offset, section.size);
}

// Gives `read` the decoded section. Whatever the JSON library objects to is damage.
template <class Read>
void read_record(Bytes file, const Section& section, std::string_view what, Read read) {
  const std::string_view bytes = as_text(checked_section(file, section, what));
  try {
    read(with_context(fmt::format("its {} is damaged", what), [&] { return parse_cbor(bytes); }));
  } catch (const Json::exception&) {
    fail_input("its {} is damaged", what);
  }
}

Header read_header(Bytes file) {
  Header header;
  if (file.size() < kPageBytes) fail_input("the engine is truncated: it has only {} bytes", file.size());
  std::memcpy(&header, file.data(), sizeof header);
  if (header.format != kEngineFormat && header.format != kFormatWithExternalData) {
    fail_input("the engine has format {}, and this Octavo reads formats up to {}; use a newer Octavo",
               header.format, kFormatWithExternalData);
  }
  if (file.size() < header.file_size)
    fail_input("the engine is truncated: it has {} of its {} bytes", file.size(), header.file_size);
  return header;
}

ModelFile read_permanent_part(Bytes file, const Header& header) {
  const Scoped lasting(LastingTensors{});
  std::map<std::string, std::array<uint64_t, 3>> external;
  if (header.format == kFormatWithExternalData)
    read_record(file, header.settings, "list of weights",
                [&](const Json& settings) { settings.at("external").get_to(external); });
  ModelFile model{
      onnx::parse_model(checked_section(file, header.model, "model"), [&](const std::string& location) {
        const auto [offset, size, hash] = external[location];
        return checked_section(file, {offset, size, hash}, "data");
      })};
  read_record(file, header.settings, "shape range", [&](const Json& settings) {
    const auto shapes = [&](const char* key) { return settings.at(key).get<NamedShapes>(); };
    model.options.range = complete_range(model.graph.inputs, {shapes("min"), shapes("opt"), shapes("max")});
    model.options.float_type = parse_float_type(settings.value("float_type", "auto"));
  });
  return model;
}

struct DisposablePart {
  compiler::TacticChoices choices;
  /// By their keys, and not yet checked.
  std::vector<std::pair<uint64_t, Section>> weights, code;
  /// Why the part cannot be used, if it cannot.
  std::string objection;
};

DisposablePart read_disposable_part(Bytes file, const Header& header, const Device& device) try {
  DisposablePart part;
  read_record(file, header.cache, "list of tactics", [&](const Json& cache) {
    if (cache.at("key") != device.cache_key())
      fail_input("it was built by {}, and this is {}", cache.at("key").get<std::string>(),
                 device.cache_key());
    for (const Json& entry : cache.at("weights"))
      part.weights.emplace_back(entry.at(0), Section{entry.at(1), entry.at(2), entry.at(3)});
    for (const Json& entry : cache.value("code", Json::array()))
      part.code.emplace_back(entry.at(0), Section{entry.at(1), entry.at(2), entry.at(3)});
    part.choices = compiler::TacticChoices(cache.at("tactics").get<compiler::TacticChoices::Table>());
  });
  return part;
} catch (const Error& mismatch) {
  return {.objection = mismatch.what()};
}

// The disposable part of an engine that is being loaded: its own, or else that of its tuned copy.
class FoundPart : public DisposablePart {
 public:
  FoundPart(Bytes bytes, const Header& header, const std::string& source, Device* device) : file(bytes) {
    if (!device) return;
    DisposablePart& part = *this;
    part = read_disposable_part(bytes, header, *device);
    if (objection.empty()) return;
    const std::string path = tuned_copy(header.model.hash ^ header.settings.hash, *device, [&] {
      ModelFile model = read_permanent_part(bytes, header);
      model.options.source = source;
      return model;
    });
    if (path.empty()) return;
    try {
      const Bytes copy = outside_transaction([&] { return copy_.emplace(path).bytes(); });
      DisposablePart tuned = read_disposable_part(copy, read_header(copy), *device);
      if (!tuned.objection.empty()) fail_input("{}", tuned.objection);
      part = std::move(tuned);
      file = copy;
    } catch (const Error& error) {
      log_warning("{} is passed over, and can be deleted: {}", path, error.what());
    }
  }

  /// What its sections lie in.
  Bytes file;

 private:
  std::optional<MappedFile> copy_;
};

// All that it keeps is copied, since the file may be written over while the engine is in use.
ModelFile read_engine(Bytes bytes, const std::string& path, Device* device) {
  const Header header = read_header(bytes);
  FoundPart cache(bytes, header, path, device);

  // Most of the file is packed weights, so they are checked and copied while the model is parsed.
  ModelFile model;
  std::vector<runtime::Buffer> weights(cache.weights.size());
  parallel_for(1 + std::ssize(cache.weights), [&](int64_t task) {
    if (task == 0) {
      model = read_permanent_part(bytes, header);
    } else if (const Section& section = cache.weights[task - 1].second; is_whole(cache.file, section)) {
      weights[task - 1] = device->backend().store(cache.file.subspan(section.offset, section.size));
    }
  });
  model.options.source = path;
  if (std::ranges::any_of(weights, [](const runtime::Buffer& stored) { return !stored.memory; }))
    cache.objection = "its copy of the packed weights is damaged";
  if (!std::ranges::all_of(cache.code, [&](const auto& entry) { return is_whole(cache.file, entry.second); }))
    cache.objection = "its generated code is damaged";
  model.fits_device = device && cache.objection.empty();

  if (!cache.objection.empty()) {
    log_notice(
        "{}: {}. Its weights are packed afresh and its kernels are untuned; `octavo build` on it tunes them "
        "for this device, and so does loading it with OCTAVO_TUNE_ON_LOAD=1.",
        path, cache.objection);
  } else if (device) {
    model.options.choices = std::move(cache.choices);
    for (size_t i = 0; i < weights.size(); ++i)
      device->primary.weights.offer(cache.weights[i].first, weights[i]);
    for (const auto& [key, section] : cache.code)
      device->backend().offer_code({key, cache.file.subspan(section.offset, section.size)});
  }
  return model;
}

std::map<uint64_t, Bytes> code_of(std::span<const std::shared_ptr<const runtime::Plan>> plans) {
  std::map<uint64_t, Bytes> code;
  for (const auto& plan : plans) {
    for (const runtime::Step& step : plan->steps) {
      for (const auto& [key, bytes] : step.kernel->generated_code()) code[key] = bytes;
    }
  }
  return code;
}

// Packed weights only save time at loading, and may be many times the model's size: Winograd's are eight
// times their layer's, and each shape's tactic may want its own. So they get this much room, which holds one
// plain copy of them all. Those that do not fit are packed at loading.
size_t most_engine_bytes(size_t permanent_bytes) { return permanent_bytes * 9 / 4 + 4'000'000; }

// The small ones have grown least in packing, as a rule, and so save the most time for their room.
std::vector<std::pair<uint64_t, runtime::Buffer>> smallest_first(
    const std::map<uint64_t, runtime::Buffer>& weights) {
  std::vector<std::pair<uint64_t, runtime::Buffer>> sorted(weights.begin(), weights.end());
  std::ranges::stable_sort(sorted, {}, [](const auto& entry) { return entry.second.size; });
  return sorted;
}

}  // namespace

void save_engine(const std::string& path, Engine& engine, const Graph& model) {
  const ShapeRange& range = engine.options().range.value();
  // While these plans live, the cache holds exactly the weights that the range's shapes need.
  std::vector plans{engine.plan(range.min), engine.plan(range.opt), engine.plan(range.max)};
  std::ranges::copy(engine.range_plans(), std::back_inserter(plans));
  const Device& device = *engine.device();

  SectionWriter writer;
  Header header;
  kEngineMagic.copy(header.magic, sizeof header.magic);
  Json settings{{"min", range.min},
                {"opt", range.opt},
                {"max", range.max},
                {"float_type", float_type_name(device.float_type_or(engine.options().float_type))}};
  // Inside the message, protobuf would read them into blocks from malloc: see base/pages.h.
  const auto store = [&](const Tensor& tensor) {
    if (tensor.byte_size() < kLeastMappedBytes) return onnx::ExternalPlace();
    header.format = kFormatWithExternalData;
    const std::string location = std::to_string(settings["external"].size());
    const Section section = writer.add(tensor.bytes());
    settings["external"][location] = {section.offset, section.size, section.hash};
    return onnx::ExternalPlace{location};
  };
  const std::string message = onnx::serialize_model(model, store, 0), record = to_cbor(settings);
  header.settings = writer.add(as_bytes(record));
  header.model = writer.add(as_bytes(message));

  const size_t most_bytes = most_engine_bytes(writer.size());

  Json code = Json::array();
  for (const auto& [key, bytes] : code_of(plans)) {
    const Section section = writer.add(bytes);
    code.push_back({key, section.offset, section.size, section.hash});
  }
  const auto stream = device.backend().open_stream();
  std::list<std::vector<std::byte>> copies;
  Json weights = Json::array();
  for (const auto& [key, buffer] : smallest_first(device.primary.weights.packed_in_use())) {
    if (writer.size_with(buffer.size) > most_bytes) break;
    stream->download(copies.emplace_back(buffer.size), buffer.data());
    stream->synchronize();
    const Section section = writer.add(copies.back());
    weights.push_back({key, section.offset, section.size, section.hash});
  }
  const std::string cache = to_cbor({{"key", device.cache_key()},
                                     {"tactics", engine.options().choices.table()},
                                     {"weights", weights},
                                     {"code", code}});
  header.cache = writer.add(as_bytes(cache));
  writer.write(path, header);
}

bool is_engine_file(const std::string& path) {
  return as_text(MappedFile(path).bytes()).starts_with(kEngineMagic) || path.ends_with(".octavo");
}

ModelFile read_model_file(const std::string& path, Device* device, std::span<const std::string> needed) {
  const MappedFile file(path);
  if (as_text(file.bytes()).starts_with(kEngineMagic))
    return with_context(path, [&] { return read_engine(file.bytes(), path, device); });
  if (path.ends_with(".octavo"))
    fail_input("{}: is not an Octavo engine: {}; `octavo build` makes one from an ONNX file", path,
               file.bytes().size() < kPageBytes ? "it is too short" : "it starts with other bytes");
  return {onnx::load_model(path, needed), {.source = path}};
}

std::shared_ptr<Engine> open_engine(const std::string& path, std::shared_ptr<Device> device) {
  ModelFile model = read_model_file(path, device.get());
  return with_context(path, [&] {
    return std::make_shared<Engine>(std::move(model.graph), std::move(device), std::move(model.options));
  });
}

std::shared_ptr<Engine> parse_engine(Bytes bytes, const std::string& source, std::shared_ptr<Device> device) {
  return with_context(source, [&] {
    ModelFile model = as_text(bytes).starts_with(kEngineMagic)
                          ? read_engine(bytes, source, device.get())
                          : ModelFile{onnx::parse_model(bytes), {.source = source}};
    return std::make_shared<Engine>(std::move(model.graph), std::move(device), std::move(model.options));
  });
}

}  // namespace octavo::engine
