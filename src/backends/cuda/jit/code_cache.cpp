#include "backends/cuda/jit/code_cache.h"

#include <filesystem>
#include <semaphore>

#include "backends/cuda/jit/headers.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/parallel.h"

namespace octavo::cuda {
namespace {

// A file is the code, and then this.
std::string seal_of(uint64_t key, std::string_view code) {
  return fmt::format("{:016x}", hash_bytes(as_bytes(code), key));
}

std::optional<std::string> read_code(const std::string& path, uint64_t key) try {
  std::string code = read_file(path);
  const size_t size = code.size() - std::min<size_t>(code.size(), 16);
  if (code.substr(size) != seal_of(key, std::string_view(code).substr(0, size))) return std::nullopt;
  code.resize(size);
  return code;
} catch (const Error&) {
  return std::nullopt;
}

// The cache only saves time, so a folder that cannot be written is no error.
void write_code(const std::string& path, uint64_t key, const std::string& code) try {
  make_folder(std::filesystem::path(path).parent_path());
  write_file(path, code + seal_of(key, code));
} catch (const Error& error) {
  log_verbose("a generated kernel is not cached: {}", error.what());
}

std::string compile_in_turn(const std::string& text, CodeTarget target) {
  static std::counting_semaphore<> turns(thread_count());
  turns.acquire();
  const std::unique_ptr<std::counting_semaphore<>, void (*)(std::counting_semaphore<>*)> turn(
      &turns, [](auto* held) { held->release(); });
  return compile_kernel(text, target);
}

uint64_t hash_of_headers() {
  uint64_t hash = 0;
  for (const EmbeddedHeader& header : embedded_headers())
    hash = hash_bytes(as_bytes(std::string_view(header.text)), hash);
  return hash;
}

std::shared_future<std::string> ready(std::string code) {
  std::promise<std::string> promise;
  promise.set_value(std::move(code));
  return promise.get_future();
}

}  // namespace

std::string CodeCache::path_of(uint64_t key) const {
  return folder_.empty() ? "" : fmt::format("{}/kernels-1/{:016x}", folder_, key);
}

std::optional<CodeCache::Entry> CodeCache::find_or_compile(const std::string& text, CodeTarget target) {
  static const uint64_t headers = hash_of_headers();
  const uint64_t key =
      hash_bytes(as_bytes(text), headers + target.instructions + (uint64_t{1} << 32) * target.hardware);
  const std::scoped_lock lock(mutex_);
  if (const auto found = entries_.find(key); found != entries_.end()) return Entry{key, found->second};
  const std::string path = path_of(key);
  if (auto stored = read_code(path, key)) return Entry{key, entries_[key] = ready(std::move(*stored))};
  if (!can_compile_for(target.instructions) || !can_compile_for(target.hardware)) return std::nullopt;
  return Entry{key, entries_[key] = std::async(std::launch::async, [=] {
                      std::string code = compile_in_turn(text, target);
                      if (!path.empty()) write_code(path, key, code);
                      return code;
                    })};
}

void CodeCache::offer(uint64_t key, Bytes code) {
  const std::scoped_lock lock(mutex_);
  if (!entries_.contains(key)) entries_[key] = ready(std::string(as_text(code)));
}

}  // namespace octavo::cuda
