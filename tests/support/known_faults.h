#pragma once

#include "support/addrtop.h"
#include "workloads/known.h"

namespace test {

using Counts = std::map<std::uint64_t, std::uint64_t>;

inline const Arguments only_region{"--filter",
                                   "addr in " + hex(known::region) + ".." + hex(known::region_end)};

// The faults at each address, of the pages `first`, `first + step` and so on, below `count`.
inline Counts expected_faults(std::uint64_t count, std::uint64_t first = 0,
                              std::uint64_t step = 1) {
  Counts counts;
  for (std::uint64_t page = first; page < count; page += step)
    counts[known::address_in(page)] = known::faults_on(page);
  return counts;
}

inline std::uint64_t sum(const Counts& counts) {
  std::uint64_t total = 0;
  for (const auto& entry : counts) total += entry.second;
  return total;
}

// From the recording's single samples, picked out here and not by its filter.
inline Counts traced_faults(const std::string& file = "addrtop.data") {
  Counts counts;
  for (const Row& row : trace("addr", {"-i", file})) {
    const std::uint64_t address = row.at("addr").empty() ? 0 : number(row.at("addr"));
    if (address >= known::region && address < known::region_end) ++counts[address];
  }
  return counts;
}

// Says only the first difference: there can be thousands.
inline void check_equal(const Counts& actual, const Counts& expected) {
  const auto [ours, theirs] = std::ranges::mismatch(actual, expected);
  if (ours != actual.end() && theirs != expected.end()) CHECK(*ours == *theirs);
  CHECK(actual.size() == expected.size());
}

}  // namespace test
