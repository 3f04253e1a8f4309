#pragma once

#include "binary/file_search.h"

// For those who read the instructions of processes, and keep a process table of code alone.
namespace addrtop {

// The event as such a table needs it; nothing if it does not concern code.
std::optional<ProcessEvent> as_change_of_code(const ProcessEvent& event);

// What tells the files of such a table's mappings apart. Two programs may have been given one id.
using CodeFileKey = std::tuple<u32, u32, u32>;

inline CodeFileKey code_file_key(const Mapping& mapping) {
  // The vDSO has no id, and that of a 32-bit process is another.
  if (!mapping.build_id) return {mapping.name, mapping.name, mapping.start >> 32 != 0 ? 1 : 0};
  return {mapping.name, *mapping.build_id, mapping.stamp};
}

struct CodeFile {
  ElfFile file;
  WantedBinary identity;
};

// The file that `pid` has mapped, if one can be proved to be that. `is_live` if the process is
// running on this host now.
std::optional<CodeFile> open_code_file(u32 pid, const Mapping& mapping, const NamePool& names,
                                       bool is_live);

}  // namespace addrtop
