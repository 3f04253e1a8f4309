#include "binary/split_files.h"

#include "binary/debug_info.h"
#include "binary/file_search.h"
#include "binary/mapped_file.h"

namespace addrtop {

void find_split_files(const ElfFile& file, const std::string& path, u32 pid) {
  // Reading all DWARF would take long, and split units come with one of these indexes.
  const std::string plain(plain_path(path));
  const bool may_be_split = file.section(".debug_gnu_pubnames") != nullptr ||
                            file.section(".gdb_index") != nullptr ||
                            open_regular_file(plain + ".dwp");
  if (!file.has_dwarf() || !may_be_split) return;
  DebugInfo info(file, file, pid);
  if (!info.open()) return;
  SplitDwarf split(file, {plain, present_path_of(file)}, pid);
  for (const Dwarf_Die unit : info.units()) {
    split.tree_of(unit);
    split.forget_units();
  }
}

}  // namespace addrtop
