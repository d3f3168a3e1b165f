#include "backends/machine_code.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <map>
#include <memory>
#include <sstream>

namespace octavo::test {
namespace {

std::string output_of(const std::string& command) {
  // NOLINTNEXTLINE(bugprone-command-processor): the commands are fixed, and take their path from a variable.
  const std::unique_ptr<FILE, int (*)(FILE*)> pipe(popen(command.c_str(), "r"), pclose);
  std::string output, block(1 << 16, 0);
  while (const size_t count = std::fread(block.data(), 1, block.size(), pipe.get()))
    output.append(block, 0, count);
  return output;
}

struct Listing {
  using Loop = std::pair<unsigned, unsigned>;

  // A line is as `/*0a10*/ @P0 BRA 0x1f0 ;`.
  void add(const std::string& line) {
    const size_t start = line.find_first_not_of(' ');
    if (start == std::string::npos || line.compare(start, 2, "/*") != 0 || line[start + 2] == ' ') return;
    const auto address = static_cast<unsigned>(std::stoul(line.substr(start + 2), nullptr, 16));
    const auto has = [&](const char* word) { return line.find(word) != std::string::npos; };
    if (has(" IMMA") || has(" HMMA")) products.push_back(address);
    if (has(" LDL") || has(" STL")) spills.push_back(address);
    if (!has(" BRA")) return;
    const auto target = static_cast<unsigned>(std::stoul(line.substr(line.find("0x")), nullptr, 16));
    if (target < address) loops.emplace_back(target, address);
  }

  static int count_within(const std::vector<unsigned>& addresses, Loop loop) {
    return static_cast<int>(
        std::ranges::count_if(addresses, [&](unsigned at) { return at >= loop.first && at <= loop.second; }));
  }

  void describe(MachineKernel& kernel) const {
    for (const Loop& loop : loops) {
      const auto is_inner = [&](const Loop& other) {
        return other != loop && other.first >= loop.first && other.second <= loop.second &&
               count_within(products, other) > 0;
      };
      if (count_within(products, loop) == 0 || std::ranges::any_of(loops, is_inner)) continue;
      ++kernel.main_loops;
      kernel.spills += count_within(spills, loop);
    }
  }

  std::vector<unsigned> products, spills;
  std::vector<Loop> loops;
};

}  // namespace

bool can_read_machine_code() {
  return !output_of("command -v nvdisasm > /dev/null && command -v cuobjdump").empty();
}

std::vector<MachineKernel> read_machine_code(const std::string& path, int capability) {
  // Through the environment, so that the shell takes nothing in the path for its own.
  setenv("OCTAVO_TEST_CODE", path.c_str(), 1);
  std::istringstream lines(
      output_of(fmt::format("cuobjdump -res-usage -sass -arch sm_{} \"$OCTAVO_TEST_CODE\"", capability)));
  std::map<std::string, std::pair<MachineKernel, Listing>> found;
  std::pair<MachineKernel, Listing>* current = nullptr;
  for (std::string line; std::getline(lines, line);) {
    const auto number_after = [&](std::string_view word) {
      return std::stoi(line.substr(line.find(word) + word.size()));
    };
    if (const size_t at = line.find("Function "); at != std::string::npos) {
      std::string name = line.substr(at + 9);
      std::erase_if(name, [](char letter) { return letter == ' ' || letter == ':'; });
      current = &found[name];
      current->first.name = name;
    } else if (current && line.find("REG:") != std::string::npos) {
      current->first.registers = number_after("REG:");
      current->first.static_shared_bytes = number_after("SHARED:");
    } else if (current) {
      current->second.add(line);
    }
  }
  std::vector<MachineKernel> kernels;
  for (auto& [name, entry] : found) {
    entry.second.describe(entry.first);
    kernels.push_back(entry.first);
  }
  return kernels;
}

}  // namespace octavo::test
