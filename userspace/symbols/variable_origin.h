#pragma once

#include "binary/elf_file.h"

namespace addrtop {

// What tells the static variable that starts at an address from others of its name, as "a.c". Empty
// if it needs nothing. This goes through all symbols, for a reader that keeps no SymbolTable.
std::string origin_of_variable(const ElfFile& file, u64 start, bool is_thread_local);

}  // namespace addrtop
