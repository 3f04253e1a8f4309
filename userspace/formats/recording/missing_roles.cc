#include "formats/recording/missing_roles.h"

#include <algorithm>

#include "model/ip_role.h"

namespace addrtop::recording {
namespace {

u32 ip_traits_by_name(const RunInfo& info, std::string_view event) {
  const std::string_view base = event.substr(0, event.find_first_of(":/"));
  const std::string_view modifiers = event.substr(event.find_last_of(":/") + 1);
  const auto has_modifier = [&](std::string_view letters) {
    return modifiers != event && modifiers.find(letters) != std::string_view::npos;
  };
  constexpr std::array fault_events{"page-faults", "faults", "minor-faults", "major-faults"};
  if (std::ranges::count(fault_events, base) != 0) return AT_IS_FAULT;
  if (event.starts_with("mem:") && !modifiers.starts_with('x'))
    return ip_traits_of_watchpoint(info.host.arch);
  // PEBS that was chosen for the user may have fallen back to precision 1, and left no word of it.
  const bool is_pebs = info.host.arch == "x86_64" && event.find("mem-") != std::string_view::npos;
  const bool is_exact =
      base == "ibs_op" || base.starts_with("arm_spe") || (is_pebs && has_modifier("pp"));
  return is_exact ? u32{AT_HAS_EXACT_IP} : 0;
}

}  // namespace

MissingRoles::MissingRoles(const RunInfo& info, u32 of_source) {
  const auto traits = std::span(traits_).first(std::min(info.events.size(), traits_.size() - 1));
  for (std::size_t event = 0; event < traits.size(); ++event)
    traits[event] = of_source != 0 ? of_source : ip_traits_by_name(info, info.events[event]);
  // A row does not tell its event, so it has only what all events share.
  if (!info.aggregated) return;
  for (const u32 of_event : traits) traits_[0] &= of_event;
  // Only the exact address tells the fault of a fetch from that of an access.
  if (!info.aggregated->can_answer(Field::addr, {})) {
    for (u32& of_event : traits) of_event &= ~u32{AT_IS_FAULT};
  }
}

void MissingRoles::add_to(std::span<Sample* const> samples) const {
  for (Sample* sample : samples)
    set_ip_role(*sample, at_ip_role_of(traits_[sample->event], sample));
}

}  // namespace addrtop::recording
