#pragma once

#include <span>
#include <string>
#include <vector>

namespace octavo::api {

/// The pictures of one `run`, and the names that their results go by.
class PictureList {
 public:
  /// Each source is a folder, a text list or a picture. What lies in `output_folder` is left out of a folder
  /// above it.
  PictureList(std::span<const std::string> sources, const std::string& output_folder);

  const std::vector<std::string>& paths() const { return paths_; }
  /// Its path from the deepest folder that holds all the sources.
  std::string name(int64_t index) const;
  /// That without its extension, unless two pictures would then have the same. One that leaves no room for
  /// another extension is cut, and ends in a hash.
  std::string stem(int64_t index) const;

 private:
  std::vector<std::string> paths_;
  std::string working_folder_;
  /// Absolute, and ending in '/'.
  std::string root_;
  bool stems_clash_ = false;
};

}  // namespace octavo::api
