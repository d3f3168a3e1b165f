#include "report/graph_layout.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <memory>
#include <numeric>
#include <optional>

#include "base/text.h"

namespace octavo::report {
namespace {

constexpr double kPointsAnInch = 72, kRankGap = 30;

using ScratchFile = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

// Files and not pipes, so that neither side can wait for the other.
std::optional<std::string> run_dot(const std::string& source) {
  const ScratchFile input(std::tmpfile(), std::fclose), output(std::tmpfile(), std::fclose);
  if (!input || !output || std::fputs(source.c_str(), input.get()) < 0 ||
      std::fseek(input.get(), 0, SEEK_SET) != 0)
    return std::nullopt;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, fileno(input.get()), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, fileno(output.get()), STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  std::string program = "dot", format = "-Tplain";
  const std::array<char*, 3> arguments{program.data(), format.data(), nullptr};
  pid_t child = 0;
  int status = posix_spawnp(&child, program.c_str(), &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (status != 0 || waitpid(child, &status, 0) != child || status != 0 ||
      std::fseek(output.get(), 0, SEEK_END) != 0)
    return std::nullopt;
  std::string text(std::max<long>(std::ftell(output.get()), 0), '\0');
  if (std::fseek(output.get(), 0, SEEK_SET) != 0 ||
      std::fread(text.data(), 1, text.size(), output.get()) != text.size())
    return std::nullopt;
  return text;
}

// For each box on the longest path, the one before it; for any other, itself.
std::vector<size_t> longest_path(const Diagram& diagram) {
  std::vector<size_t> depth(diagram.boxes.size()), deepest_source(depth.size()), before(depth.size());
  std::iota(before.begin(), before.end(), 0);
  for (const Diagram::Arrow& arrow : diagram.arrows) {
    if (depth[arrow.from] < depth[arrow.to]) continue;
    depth[arrow.to] = depth[arrow.from] + 1;
    deepest_source[arrow.to] = arrow.from;
  }
  for (size_t box = std::ranges::max_element(depth) - depth.begin(); depth[box] > 0; box = before[box])
    before[box] = deepest_source[box];
  return before;
}

std::string dot_source(const Diagram& diagram) {
  // The limits keep a graph of thousands of layers to seconds.
  std::string source = fmt::format(
      "digraph {{ ranksep={}; nodesep=0.35; nslimit=8; mclimit=2; node [shape=box fixedsize=true "
      "label=\"\"]; edge [arrowhead=none];\n",
      kRankGap / kPointsAnInch);
  for (size_t i = 0; i < diagram.boxes.size(); ++i) {
    source += fmt::format("{} [width={} height={}];\n", i, diagram.boxes[i].width / kPointsAnInch,
                          diagram.boxes[i].height / kPointsAnInch);
  }
  // Heavy arrows stay straight, so the main path makes one column and skips go around it.
  const std::vector<size_t> before = longest_path(diagram);
  for (const Diagram::Arrow& arrow : diagram.arrows)
    source += fmt::format("{} -> {} [weight={}];\n", arrow.from, arrow.to,
                          before[arrow.to] == arrow.from ? 64
                          : arrow.to == arrow.from + 1   ? 4
                                                         : 1);
  return source + "}\n";
}

// Lines of "graph scale width height", "node name x y ..." and "edge tail head n x1 y1 ...", with y upwards.
bool read_plain_format(const std::string& text, Diagram& diagram) {
  for (const std::string& line : split(text, '\n')) {
    const std::vector<std::string> words = split(line, ' ');
    const auto number = [&](size_t i) { return i < words.size() ? parse_number(words[i]).value_or(0) : 0; };
    const auto index = [&](size_t i) { return static_cast<size_t>(std::clamp(number(i), 0.0, 1e9)); };
    const auto point = [&](size_t i) {
      return Point{number(i) * kPointsAnInch, diagram.size.y - number(i + 1) * kPointsAnInch};
    };
    if (line.starts_with("graph ")) diagram.size = {number(2) * kPointsAnInch, number(3) * kPointsAnInch};
    if (line.starts_with("node ") && index(1) < diagram.boxes.size())
      diagram.boxes[index(1)].centre = point(2);
    if (!line.starts_with("edge ")) continue;
    const auto arrow = std::ranges::find_if(
        diagram.arrows, [from = index(1), to = index(2)](const Diagram::Arrow& candidate) {
          return candidate.from == from && candidate.to == to && candidate.path.empty();
        });
    if (arrow == diagram.arrows.end() || 2 * index(3) > words.size()) return false;
    for (size_t i = 0; i < index(3); ++i) arrow->path.push_back(point(4 + 2 * i));
  }
  return diagram.size.y > 0 &&
         std::ranges::none_of(diagram.arrows, [](const Diagram::Arrow& arrow) { return arrow.path.empty(); });
}

void lay_out_column(Diagram& diagram) {
  constexpr double kWidestArc = 140;
  double width = 0, y = 0;
  for (const Diagram::Box& box : diagram.boxes) width = std::max(width, box.width);
  for (Diagram::Box& box : diagram.boxes) {
    box.centre = {width / 2, y + box.height / 2};
    y += box.height + kRankGap;
  }
  diagram.size = {width + kWidestArc, std::max(y - kRankGap, 0.0)};
  for (Diagram::Arrow& arrow : diagram.arrows) {
    const Diagram::Box &from = diagram.boxes[arrow.from], &to = diagram.boxes[arrow.to];
    if (arrow.to == arrow.from + 1) {
      const Point start{width / 2, from.centre.y + from.height / 2},
          end{width / 2, to.centre.y - to.height / 2};
      arrow.path = {start, start, start, end};
    } else {
      const double bulge = width + std::min(kWidestArc, 20.0 * static_cast<double>(arrow.to - arrow.from));
      arrow.path = {{(width + from.width) / 2, from.centre.y},
                    {bulge, from.centre.y},
                    {bulge, to.centre.y},
                    {(width + to.width) / 2, to.centre.y}};
    }
  }
}

}  // namespace

bool lay_out(Diagram& diagram) {
  const std::optional<std::string> placed = run_dot(dot_source(diagram));
  if (placed && read_plain_format(*placed, diagram)) return true;
  lay_out_column(diagram);
  return false;
}

}  // namespace octavo::report
