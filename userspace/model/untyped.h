#pragma once

#include "model/integers.h"

namespace addrtop {

// Why a sample has no type.
enum class Untyped : u8 {
  no_dwarf = 1,
  untyped_pointer,  // such as void*
  conflict,         // the pointer has one type on one way here, and another on another
  unknown_pointer,  // nothing tells where it came from
  outside_type,     // the access lies beyond the type, as after a cast that DWARF does not show
  compiler_data,    // saved registers, the GOT, constants and jump tables
  no_access,
  inexact_ip,
  no_code,
  kernel,
};

}  // namespace addrtop
