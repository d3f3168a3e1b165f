#pragma once

#include <string>
#include <vector>

namespace octavo::report {

/// Aligned columns for a terminal. A heading that starts with '>' sets its column to the right.
class Table {
 public:
  explicit Table(std::vector<std::string> headings);

  void add(std::vector<std::string> cells);
  /// Columns in which every cell is empty are left out.
  std::string text(const std::string& indent = "") const;

 private:
  std::vector<bool> to_right_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace octavo::report
