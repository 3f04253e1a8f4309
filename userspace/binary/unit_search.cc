#include "binary/unit_search.h"

#include <algorithm>

namespace addrtop {

PassingUnit::PassingUnit(const DebugInfo& info, Dwarf_Die unit)
    : lasting_unit_(unit.cu), passing_(unit) {
  if (info.ration() == nullptr || dwarf_cu_getdwarf(unit.cu) != info.own_->dwarf()) return;
  const std::span<const NamedSection> whole = info.sections_.all();
  std::vector sections(whole.begin(), whole.end());
  const auto entries = std::ranges::find(sections, ".debug_info", &NamedSection::name);
  const u64 offset = dwarf_dieoffset(&unit);
  if (entries == sections.end() || offset >= entries->bytes.size() ||
      &entries->bytes[offset] != unit.addr)
    return;
  const u64 header_size = dwarf_cuoffset(&unit);
  Dwarf_Off end = 0;
  if (dwarf_nextcu(info.own_->dwarf(), offset - header_size, &end, nullptr, nullptr, nullptr,
                   nullptr) != 0 ||
      end > entries->bytes.size() || end < offset)
    return;
  entries->bytes = entries->bytes.first(end).subspan(offset - header_size);
  image_ = std::make_unique<DwarfImage>(sections, info.file_.header());
  if (image_->dwarf() != nullptr && info.shared_)
    dwarf_setalt(image_->dwarf(), info.shared_->dwarf());
  if (dwarf_offdie(image_->dwarf(), header_size, &passing_) == nullptr) passing_ = unit;
}

Dwarf_Die PassingUnit::lasting(Dwarf_Die entry) const {
  if (entry.cu != passing_.cu) return entry;
  entry.cu = lasting_unit_;
  entry.abbrev = nullptr;
  return entry;
}

std::optional<Dwarf_Die> UnitSearch::next_tree() {
  unit_.reset();
  if (is_paused_ || next_ == info_.units().size()) return {};
  const Ration* ration = info_.ration();
  is_paused_ = ration != nullptr && !(ration->has_time() && ration->has_room_for(spared_room));
  if (is_paused_) return {};
  return unit_.emplace(info_, info_.tree_of(info_.units()[next_++])).entry();
}

}  // namespace addrtop
