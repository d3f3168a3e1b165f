#include "api/picture_list.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "api/output_files.h"
#include "base/file.h"
#include "base/file_transaction.h"
#include "base/hash.h"
#include "base/parallel.h"
#include "data/datasets/listing.h"

namespace octavo::api {
namespace {

std::string spelt_in_full(const std::string& path, const std::string& working_folder) {
  return (std::filesystem::path(working_folder) / path).lexically_normal();
}

}  // namespace

PictureList::PictureList(std::span<const std::string> sources, const std::string& output_folder)
    : working_folder_(std::filesystem::current_path()) {
  const auto hold = [&](const std::string& path) {
    const std::string full = spelt_in_full(path, working_folder_);
    if (root_.empty()) root_ = full;
    root_.erase(std::ranges::mismatch(root_, full).in1, root_.end());
    root_.resize(root_.rfind('/') + 1);
  };
  for (const std::string& source : sources) {
    std::error_code absent;
    const bool is_folder = std::filesystem::is_directory(source, absent);
    if (is_folder) hold(source + "/");
    FileTransaction::will_read(source);
    for (std::string& path : data::list_picture_files(source, output_folder)) {
      if (!is_folder) hold(path);
      paths_.push_back(std::move(path));
    }
  }
  // Hashes stand for the names, to keep a long list small. A list may name one picture twice, which is no
  // clash.
  std::vector<std::pair<size_t, size_t>> hashes(paths_.size());
  const std::hash<std::string> hash;
  parallel_for(std::ssize(paths_), [&](int64_t i) { hashes[i] = {hash(stem(i)), hash(name(i))}; });
  std::ranges::sort(hashes);
  const auto clash = [](const auto& a, const auto& b) { return a.first == b.first && a.second != b.second; };
  stems_clash_ = std::ranges::adjacent_find(hashes, clash) != hashes.end();
}

std::string PictureList::name(int64_t index) const {
  return spelt_in_full(paths_[index], working_folder_).substr(root_.size());
}

std::string PictureList::stem(int64_t index) const {
  const std::string whole = name(index);
  std::filesystem::path path(whole);
  if (!stems_clash_) path.replace_extension();
  std::string last = path.filename();
  if (cut_to_fit(last)) path.replace_filename(fmt::format("{}.{:016x}", last, hash_bytes(as_bytes(whole))));
  return path;
}

}  // namespace octavo::api
