#pragma once

#include <map>
#include <unordered_set>

#include "types/type_reader.h"

namespace addrtop::types {

// The global, static and thread-local variables of a binary. Units are read until the one asked for
// turns up.
class StaticVariables {
 public:
  struct Found {
    Dwarf_Die entry;
    const Type* type;
    u64 offset;  // within the variable
    bool is_in_common_block = false;
  };

  StaticVariables(const DebugInfo& info, TypeReader& reader) : search_(info), reader_(reader) {}
  // Takes over what `earlier` has found.
  StaticVariables(StaticVariables&& earlier, TypeReader& reader);

  // The variable that starts at `address`, or a piece of which does if the compiler has split it.
  std::optional<Found> at(u64 address);
  // The same for a byte of a symbol, which may also be a common block of Fortran's, with several.
  std::optional<Found> at(u64 start, u64 offset);
  // The variable around an offset in the binary's block of thread-local data.
  std::optional<Found> in_thread_block(u64 offset);

  // Under a ration the search may pause, so a unit that is likely to be needed can go first.
  void read_ahead(Dwarf_Die tree);
  [[nodiscard]] bool has_paused_search() const { return search_.is_paused(); }
  void search_on();

 private:
  struct Piece {
    Dwarf_Die variable;
    u64 offset;
  };

  bool read_next_unit();
  void collect(Dwarf_Die scope, bool is_in_function, int depth);
  void add(Dwarf_Die variable);
  void add_common_block(Dwarf_Die block);

  UnitSearch search_;
  TypeReader& reader_;
  std::unordered_map<u64, Piece> pieces_;
  std::map<u64, Dwarf_Die> in_common_blocks_;
  std::map<u64, Dwarf_Die> thread_locals_;
  std::unordered_set<const void*> read_trees_;
};

}  // namespace addrtop::types
