#include "binary/debug_info.h"

#include <fmt/format.h>

#include "binary/file_search.h"

namespace addrtop {

DebugInfo::DebugInfo(const ElfFile& file, const ElfFile& binary, u32 pid)
    : file_(file),
      sections_(file, DwarfSections::Kind::entries_and_lines),
      split_(file, {present_path_of(binary), present_path_of(file)}, pid) {
  // Debian 12's libdw would follow the references to such a file within the binary's own DWARF.
  if (file.section(".debug_sup") != nullptr) {
    problem_ = "it has a supplementary file (.debug_sup); run dwz without --dwarf-5";
  } else if (const auto wanted = shared_dwarf_for(file)) {
    shared_file_ = find_debug_file(*wanted, pid);
    if (shared_file_ && ration() != nullptr) shared_file_->read_within(*ration());
    if (shared_file_) {
      shared_sections_.emplace(*shared_file_, DwarfSections::Kind::entries_and_lines);
    } else {
      problem_ =
          fmt::format("dwz has moved a part of it to {}, which is missing or of another build",
                      wanted->paths.empty() ? "another file" : wanted->paths.back());
    }
  }
}

bool DebugInfo::unpack_some() {
  return !problem_.empty() ||
         (sections_.unpack_some() && (!shared_sections_ || shared_sections_->unpack_some()));
}

bool DebugInfo::open() {
  if (!problem_.empty()) return false;
  if (own_) return true;
  if (!open(sections_, own_) || (shared_sections_ && !open(*shared_sections_, shared_)))
    return false;
  add_units(own_->dwarf());
  if (!shared_) return true;
  dwarf_setalt(own_->dwarf(), shared_->dwarf());
  add_units(shared_->dwarf());
  return true;
}

bool DebugInfo::open(DwarfSections& sections, std::optional<DwarfImage>& image) {
  image.emplace(sections.all(), file_.header());
  problem_ = sections.problem();
  if (problem_.empty() && image->dwarf() == nullptr) problem_ = "it is damaged";
  if (was_rewritten()) problem_ = "its file was rewritten while it was read";
  return problem_.empty();
}

void DebugInfo::close() {
  units_ = std::vector<Dwarf_Die>();
  split_.forget_units();
  own_.reset();
  shared_.reset();
}

void DebugInfo::add_units(Dwarf* dwarf) {
  Dwarf_CU* unit = nullptr;
  for (Dwarf_Die entry;
       dwarf_get_units(dwarf, unit, &unit, nullptr, nullptr, &entry, nullptr) == 0;) {
    // libdw leaves the entry of a unit empty if it does not know its version.
    if (entry.addr != nullptr) units_.push_back(entry);
    if (units_.size() % 64 == 0) check_room();
  }
}

void DebugInfo::check_room() const {
  if (ration() != nullptr) ration()->need_room_for(u64{1} << 20);
}

}  // namespace addrtop
