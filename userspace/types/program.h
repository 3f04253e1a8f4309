#pragma once

#include "types/dwarf_type_names.h"
#include "types/static_variables.h"

namespace addrtop::types {

// All that is known of one binary from its DWARF. Each part reads only what it is asked for.
struct Program {
  explicit Program(const DebugInfo& info) : index(info), statics(info, reader) {}
  // Takes over what another has found, and reads the types anew.
  Program(DwarfIndex&& earlier_index, StaticVariables&& earlier_statics)
      : index(std::move(earlier_index)), statics(std::move(earlier_statics), reader) {}
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  [[nodiscard]] bool has_paused_search() const {
    return index.has_paused_search() || statics.has_paused_search();
  }
  void search_on() {
    index.search_on();
    statics.search_on();
  }

  DwarfIndex index;
  TypeReader reader{index};
  StaticVariables statics;
  Containers containers{index, reader};
  DwarfTypeNames names{index, reader, containers};
};

}  // namespace addrtop::types
