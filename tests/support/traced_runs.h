#pragma once

#include <filesystem>

#include "support/addrtop.h"
#include "support/trace_file.h"

// The workload trace/branchy, as the tests of processor traces step through it and read it back.
namespace test {

inline const std::string branchy = paths::workloads_folder + std::string("/trace/branchy");

// The edges in a cell of the column `branches`, the newest first.
inline std::vector<Edge> edges_in(const std::string& cell) {
  std::vector<Edge> edges;
  for (const std::string& entry : split(cell, ' ')) {
    const std::vector<std::string> parts = split(entry, '/');
    const auto end = [&parts](std::size_t index) {
      return parts.at(index) == "?" ? 0 : number(parts[index]);
    };
    edges.emplace_back(end(0), end(1));
  }
  return edges;
}

// The run of `branchy marked` round its store.
struct MarkedRun {
  SteppedRun stepped = step_x86(branchy, {"marked"});
  std::uint64_t store = number(split(stepped.out, '\n').at(0));
  std::size_t before_store = static_cast<std::size_t>(
      std::ranges::find(stepped.instructions, store, &Executed::ip) - stepped.instructions.begin());

  // The last branches before the store, the newest first.
  [[nodiscard]] std::vector<Edge> lead_up(std::size_t count) const {
    std::vector<Edge> edges;
    for (std::size_t index = before_store; edges.size() < count; --index) {
      const Executed& instruction = stepped.instructions.at(index - 1);
      if (instruction.is_taken()) edges.emplace_back(instruction.ip, instruction.next);
    }
    return edges;
  }

  // The trace up to an interrupt that comes `skid` instructions from the store.
  [[nodiscard]] EncodedTrace trace(std::size_t skid, bool compresses_returns = false) const {
    return encode_pt(std::span(stepped.instructions).first(before_store + skid),
                     {.compresses_returns = compresses_returns});
  }
};

}  // namespace test
