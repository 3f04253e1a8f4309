#include "binary/debug_info.h"

#include <filesystem>

#include "binary/confinement.h"
#include "binary/dwarf_entries.h"
#include "binary/file_search.h"
#include "binary/mapped_file.h"

namespace addrtop {
namespace {

// libdw opens the path in a file's .gnu_debugaltlink, whatever is there, unless it has been given
// the shared DWARF. A sound file that has none never refers to it.
Dwarf* without_shared_dwarf(Dwarf* dwarf) {
  if (dwarf != nullptr) dwarf_setalt(dwarf, dwarf);
  return dwarf;
}

Dwarf* begin_dwarf(const ElfFile& file) {
  return without_shared_dwarf(dwarf_begin_elf(file.elf_for_dwarf(), DWARF_C_READ, nullptr));
}

}  // namespace

std::unique_ptr<DebugInfo> DebugInfo::open(const ElfFile& file, u32 pid) {
  std::unique_ptr<DebugInfo> info(new DebugInfo);
  info->dwarf_.reset(begin_dwarf(file));
  if (!info->dwarf_ || file.was_rewritten()) return nullptr;
  if (const auto wanted = shared_dwarf_for(file)) {
    info->shared_file_ = find_debug_file(*wanted, pid);
    if (!info->shared_file_) return nullptr;
    info->shared_.reset(begin_dwarf(*info->shared_file_));
    if (!info->shared_) return nullptr;
    dwarf_setalt(info->dwarf_.get(), info->shared_.get());
  }
  info->path_ = present_path_of(file);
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
  const fs::path folder = fs::path(path_).parent_path();
  std::vector<rings::UniqueFd> candidates;
  for (const fs::path& path : {folder / name, folder / dwarf::text(unit, DW_AT_comp_dir) / name,
                               fs::path(path_ + ".dwp")}) {
    if (auto file = open_regular_file(path)) {
      candidates.push_back(std::move(file));
    } else if (std::error_code missing; fs::exists(path, missing)) {
      return unit;
    }
  }
  if (candidates.empty()) return unit;
  Dwarf_Die split{};
  with_opens_confined_to(candidates, [&] {
    dwarf_cu_info(unit.cu, nullptr, nullptr, nullptr, &split, nullptr, nullptr, nullptr);
  });
  if (split.addr == nullptr) return unit;
  if (Dwarf* own = dwarf_cu_getdwarf(split.cu); own != dwarf_.get()) without_shared_dwarf(own);
  return split;
}

}  // namespace addrtop
