#pragma once

#include <span>
#include <string>

#include "model/integers.h"

// Static variables and functions of different source files may have one name.
namespace addrtop {

struct Namesake {
  std::string_view symbol;
  bool is_variable = false;
  bool is_local = false;
  u32 file_number = 0;  // which tells apart source files of one name
  std::string_view file{};
};

// What symbols of one name have in common. It is quicker to get than their names.
std::string_view stem_of(std::string_view symbol);

// What tells `own` from the others of `all` with its stem: its source file, as "a.c", "util.c#2" or
// just "#2". Empty if it needs nothing, as the only one or the global one does not.
std::string origin_among(const Namesake& own, std::span<const Namesake> all);

}  // namespace addrtop
