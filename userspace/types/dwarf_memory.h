#pragma once

#include <functional>

#include "binary/binary.h"
#include "types/memory.h"
#include "types/program.h"

namespace addrtop::types {

// The start of the variable around one of a file's own addresses, by its symbols.
using FindVariable = std::function<std::optional<u64>(u64 address)>;

// What tells the static variable that starts at an address, or at an offset in the block of
// thread-local data, from others of its name: its source file. Empty if it needs nothing.
using FindOrigin = std::function<std::string(u64 start, bool is_thread_local)>;

// The memory of a binary with DWARF: its variables, its GOT, its containers and its virtual tables.
class DwarfMemory final : public Memory {
 public:
  DwarfMemory(const Binary& binary, Program& program, FindVariable find_variable,
              FindOrigin find_origin);

  [[nodiscard]] Program& program() const { return program_; }
  [[nodiscard]] Value with_addresses(Value value) const override;

 private:
  Value variable_around(Offsets offsets, bool is_thread_local) override;
  std::optional<Value> load_by_address(const Value& address) override;
  Value load_from_vtable(const Value& pointer) override;
  Target target_at(const Path& path) override { return program_.containers.target_of(path); }

  const std::string* name_of(Dwarf_Die variable, u64 start, bool is_thread_local);

  const Binary& binary_;
  Program& program_;
  FindVariable find_variable_;
  FindOrigin find_origin_;
  std::unordered_map<const void*, const std::string*> variable_names_;  // by their entries
  bool has_fixed_addresses_;
  u64 thread_block_size_ = 0;
  std::optional<std::unordered_map<u64, u64>> slots_;  // of the GOT
};

}  // namespace addrtop::types
