#pragma once

#include <map>
#include <set>
#include <span>

#include "symbols/name_gap.h"

// How far names mean the same in several runs.
namespace addrtop {

// Where one run's names came from.
struct NameSources {
  // The ids of the binaries that were read, by their file names.
  std::map<std::string, std::set<std::string>, std::less<>> builds;
  std::vector<NameGap> gaps;

  // The share of the names that are missing for want of their binaries.
  [[nodiscard]] double unnamed_share() const;
};

// Why the names of `run` cannot be held against those of `other`, as a clause that continues a
// sentence about `run`. Empty if they can.
std::string why_names_differ(const NameSources& run, const NameSources& other);

// The names that a rebuild shifts, or that each run has anew.
class ShiftingNames {
 public:
  void add(const NameSources& run);

  // The name without an offset or a thread's id that the other runs do not share, as in "app+?".
  [[nodiscard]] std::string steady(std::string_view name) const;
  // The name without its line number; empty if it has none, or no binary was rebuilt.
  [[nodiscard]] std::string without_line(std::string_view name) const;

 private:
  std::map<std::string, std::set<std::string>, std::less<>> builds_;  // of the first run with each
  std::set<std::string, std::less<>> rebuilt_;
};

}  // namespace addrtop
