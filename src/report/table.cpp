#include "report/table.h"

#include <algorithm>

#include "base/text.h"

namespace octavo::report {
namespace {

// Characters, not bytes: UTF-8's continuation bytes take no room.
size_t width_of(const std::string& text) {
  return std::ranges::count_if(text, [](char c) { return (c & 0xc0) != 0x80; });
}

}  // namespace

Table::Table(std::vector<std::string> headings) {
  for (std::string& heading : headings) {
    to_right_.push_back(heading.starts_with('>'));
    if (to_right_.back()) heading.erase(0, 1);
  }
  rows_.push_back(std::move(headings));
}

void Table::add(std::vector<std::string> cells) {
  cells.resize(to_right_.size());
  for (std::string& cell : cells) {
    std::ranges::replace(cell, '\n', ' ');
    cell = printable(cell);
  }
  rows_.push_back(std::move(cells));
}

std::string Table::text(const std::string& indent) const {
  std::vector<size_t> widths(to_right_.size());
  for (size_t column = 0; column < widths.size(); ++column) {
    for (size_t row = 1; row < rows_.size(); ++row)
      widths[column] = std::max(widths[column], width_of(rows_[row][column]));
    if (widths[column] > 0) widths[column] = std::max(widths[column], width_of(rows_[0][column]));
  }
  std::string text;
  for (const auto& row : rows_) {
    std::string line = indent;
    for (size_t column = 0; column < widths.size(); ++column) {
      if (widths[column] == 0) continue;
      const std::string padding(widths[column] - width_of(row[column]), ' ');
      line += to_right_[column] ? padding + row[column] : row[column] + padding;
      line += "  ";
    }
    line.erase(line.find_last_not_of(' ') + 1);
    text += line + '\n';
  }
  return text;
}

}  // namespace octavo::report
