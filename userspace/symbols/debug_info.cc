#include "symbols/debug_info.h"

#include <filesystem>

#include "symbols/dwarf_entries.h"
#include "symbols/file_search.h"

namespace addrtop {

std::unique_ptr<DebugInfo> DebugInfo::open(const ElfFile& file, u32 pid) {
  std::unique_ptr<DebugInfo> info(new DebugInfo);
  info->dwarf_.reset(dwarf_begin_elf(file.elf(), DWARF_C_READ, nullptr));
  if (!info->dwarf_ || file.was_rewritten()) return nullptr;
  // Left to itself, libdw would take any file that it finds under the name.
  if (const auto wanted = shared_dwarf_for(file)) {
    info->shared_file_ = find_debug_file(*wanted, pid);
    if (!info->shared_file_) return nullptr;
    info->shared_.reset(dwarf_begin_elf(info->shared_file_->elf(), DWARF_C_READ, nullptr));
    if (!info->shared_) return nullptr;
    dwarf_setalt(info->dwarf_.get(), info->shared_.get());
  }
  info->folder_ = folder_of(file);
  info->add_units(info->dwarf_.get());
  if (info->shared_) info->add_units(info->shared_.get());
  return info;
}

void DebugInfo::add_units(Dwarf* dwarf) {
  Dwarf_CU* unit = nullptr;
  for (Dwarf_Die entry;
       dwarf_get_units(dwarf, unit, &unit, nullptr, nullptr, &entry, nullptr) == 0;) {
    // libdw leaves the entry of a unit empty if it does not know its version.
    if (entry.addr != nullptr) units_.push_back(entry);
  }
}

Dwarf_Die DebugInfo::tree_of(Dwarf_Die unit) const {
  namespace fs = std::filesystem;
  std::string_view name = dwarf::text(unit, DW_AT_dwo_name);
  if (name.empty()) name = dwarf::text(unit, DW_AT_GNU_dwo_name);
  if (name.empty()) return unit;
  // libdw checks that the file belongs to the unit, but would open a FIFO to find out.
  const fs::path folder = folder_;
  for (const fs::path& path : {folder / name, folder / dwarf::text(unit, DW_AT_comp_dir) / name}) {
    std::error_code missing;
    if (fs::is_other(path, missing)) return unit;
  }
  Dwarf_Die split{};
  dwarf_cu_info(unit.cu, nullptr, nullptr, nullptr, &split, nullptr, nullptr, nullptr);
  return split.addr != nullptr ? split : unit;
}

}  // namespace addrtop
