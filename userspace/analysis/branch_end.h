#pragma once

#include "model/branch.h"
#include "model/process_table.h"

namespace addrtop {

// Where a branch leaves or lands. An empty name is unknown.
struct BranchEnd {
  std::optional<u64> address{};
  std::string_view function{};
  std::string_view srcline{};
};

// Names both ends of a branch of `sample`. The texts live as long as the names of `processes` do.
inline std::array<BranchEnd, 2> name_ends(const Branch& branch, const Sample& sample,
                                          const ProcessTable& processes) {
  const auto end_at = [&](u64 address) -> BranchEnd {
    if (!branch.known(address)) return {};
    const auto name = [&processes, end = end_of_branch(sample, address)](Field field) {
      const auto id = processes.name(field, end);
      return id ? processes.names().text(*id) : std::string_view();
    };
    return {address, name(Field::function), name(Field::srcline)};
  };
  return {end_at(branch.from), end_at(branch.to)};
}

}  // namespace addrtop
