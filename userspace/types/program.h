#pragma once

#include "types/member_names.h"
#include "types/static_variables.h"

namespace addrtop::types {

// All that is known of one binary from its DWARF. Each part reads only what it is asked for.
struct Program {
  explicit Program(const DebugInfo& info) : index(info), statics(info, reader) {}
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  DwarfIndex index;
  TypeReader reader{index};
  StaticVariables statics;
  Containers containers{index, reader};
  MemberNames names{index, reader, containers};
};

}  // namespace addrtop::types
