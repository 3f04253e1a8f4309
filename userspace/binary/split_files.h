#pragma once

#include "binary/elf_file.h"

namespace addrtop {

// Looks for every .dwo file or package that the DWARF in `file` refers to, so that a FileWitness
// hears of them. `file` is the binary that `pid` had at `path`, or its debug file.
void find_split_files(const ElfFile& file, const std::string& path, u32 pid);

}  // namespace addrtop
