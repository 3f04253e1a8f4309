#pragma once

#include <array>
#include <functional>
#include <map>
#include <memory>
#include <unordered_map>

#include "symbols/binary_names.h"
#include "symbols/symbol_map.h"

namespace addrtop {

// What a process's mappings do not tell by themselves: which binaries are loaded where, whose
// stacks are which, and the symbols of generated code.
class ProcessLayout {
 public:
  // A binary, by one of its executable mappings.
  struct Load {
    u64 start;  // that of `code`
    Mapping code;
    std::shared_ptr<BinaryNames> binary;
    u64 data_end = 0;  // of the file's writable mappings; its .bss starts here
    u64 anonymous_end = 0;
    // The kernel announces no munmap. So if something else was mapped over a library's .bss, that
    // is the only sign that the library is gone.
    u64 lowest_other_mapping = ~u64{0};

    [[nodiscard]] bool is_of(const Mapping& mapping) const {
      return mapping.name == code.name && mapping.inode == code.inode;
    }
  };

  struct Stack {
    u64 address;  // at or near its top
    u32 tid;
  };

  // `binary` is null unless the mapping is executable and of a file. `was_there` if the mapping
  // was found in place and not seen being made.
  void add_mapping(const Mapping& mapping, std::shared_ptr<BinaryNames> binary, bool was_there);
  // Forgets the loads whose code starts within `length` of `start`.
  void unload(u64 start, u64 length);
  // The last load that starts at or before the address, and the next. Either may be null.
  [[nodiscard]] std::array<const Load*, 2> loads_around(u64 address) const;

  void add_stack(u32 tid, u64 address);
  void remove_stack(u32 tid);
  // The last stack below the address, and the next.
  [[nodiscard]] std::array<std::optional<Stack>, 2> stacks_around(u64 address) const;

  void add_symbol(const ProcessEvent& event) {
    symbols_.add(event.start, event.length, event.name);
  }
  [[nodiscard]] const SymbolMap::Symbol* symbol_at(u64 address) const {
    return symbols_.find(address);
  }

  // Lists the layout's own names, and calls `list_binary` for its binaries.
  void list_names(UsedNames& used,
                  const std::function<void(const BinaryNames&)>& list_binary) const;

  // The layout of a child, whose one thread runs on the stack of the thread that forked.
  [[nodiscard]] ProcessLayout forked(const ProcessEvent& fork) const;
  [[nodiscard]] ProcessLayout after_exec() const;
  // The parent's pid; 0 if the fork was not seen.
  [[nodiscard]] u32 parent() const { return parent_; }

 private:
  u32 parent_ = 0;
  RangeMap<Load> loads_;
  std::map<u64, u32> stack_owners_;
  std::unordered_map<u32, u64> stack_addresses_;
  SymbolMap symbols_;
};

}  // namespace addrtop
