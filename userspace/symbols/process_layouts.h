#pragma once

#include "symbols/process_layout.h"

namespace addrtop {

// The layouts of a run's processes, and the binaries that they share. Both are dropped some time
// after their last process has gone.
class ProcessLayouts {
 public:
  ProcessLayouts(const ProcessTable& table, NamePool& names, NameWarnings& warnings,
                 LibraryDwarf library_dwarf)
      : table_(table), names_(names), warnings_(warnings), library_dwarf_(library_dwarf) {}

  // Forgets the last run's layouts, and keeps its binaries.
  void begin(bool is_live);
  // Follows an event, which the process table must have applied already.
  void apply(const ProcessEvent& event);

  // A process's layout, valid until the next event. The kernel's symbols are under kernel_pid.
  [[nodiscard]] const ProcessLayout& of(u32 pid) const;
  // The binary of an executable mapping; null if it maps no file. Valid until the next event.
  BinaryNames* binary_of(u32 pid, const Mapping& mapping);

  // Drops what no process needs any more, and lists the names of the rest.
  void list_names(UsedNames& used);

 private:
  using Key = std::tuple<u32, std::string, u32>;  // a path, an id and a stamp

  void add_mapping(const ProcessEvent& event);
  std::shared_ptr<BinaryNames> binary_with(const Key& key);
  void drop_unused_now_and_then();
  void drop_unused();

  const ProcessTable& table_;
  NamePool& names_;
  NameWarnings& warnings_;
  LibraryDwarf library_dwarf_;
  bool is_live_ = false;
  std::unordered_map<u32, ProcessLayout> layouts_;
  std::map<Key, std::shared_ptr<BinaryNames>> binaries_;
  std::size_t calls_until_drop_ = 0;
};

}  // namespace addrtop
