#include "agent/member_finder.h"

#include <fmt/format.h>
#include <malloc.h>

#include "model/text.h"
#include "model/units.h"
#include "symbols/binary_names.h"
#include "system/procfs.h"

namespace addrtop::agent {
namespace {

constexpr u64 usual_ceiling = u64{60} << 20;
// On a host with many CPUs, the rings alone may reach the usual ceiling.
constexpr u64 least_room = u64{20} << 20;
// Each holds up to three descriptors.
constexpr std::size_t most_open_analyses = 16;

constexpr double part_of_budget = 0.25;
// The savings are in time at the full budget. The first let a small program be analysed at once.
constexpr double first_savings = 5e9;
constexpr double most_savings = 60e9;
// Unpacking takes most of the time, and the rest is meant for the first functions.
constexpr double ns_for_dwarf_byte = 10;

// How long a binary may stay open when another waits for its room.
constexpr u64 analysis_turn = 20 * ns_per_second;

// What DWARF of this size takes at its peak, with the tables that are made from it.
u64 room_for_dwarf(u64 size) { return size + size / 2 + (u64{512} << 10); }

}  // namespace

struct MemberFinder::Analysis {
  Analysis(std::string_view path, std::string_view id, u64 time)
      : binary(path, id, names, warnings, LibraryDwarf::skip), opened_at(time), asked_at(time) {}

  NamePool names;
  NameWarnings warnings;
  BinaryNames binary;
  u64 opened_at;
  u64 asked_at;
};

MemberFinder::MemberFinder(double budget, Notify log)
    : budget_(budget), log_(std::move(log)), savings_(budget * first_savings) {}

MemberFinder::~MemberFinder() = default;

MemberFinder::Answer MemberFinder::find(u32 pid, const Mapping& mapping, const NamePool& names,
                                        u64 ip, at_ip_role role) {
  const std::lock_guard lock(mutex_);
  const u64 earlier = std::exchange(time_, now());
  savings_ = std::min(savings_ + static_cast<double>(time_ - earlier) * budget_ * part_of_budget,
                      budget_ * most_savings);
  const u64 started = now(CLOCK_THREAD_CPUTIME_ID);
  Answer answer = analyse(pid, mapping, names, ip, role);
  savings_ -= static_cast<double>(now(CLOCK_THREAD_CPUTIME_ID) - started);
  return answer;
}

MemberFinder::Answer MemberFinder::analyse(u32 pid, const Mapping& mapping, const NamePool& names,
                                           u64 ip, at_ip_role role) {
  const std::string_view id = names.text(mapping.build_id.value());
  auto open = analyses_.find(id);
  if (open != analyses_.end()) open->second->asked_at = time_;
  if (const auto later = wait_to_afford(0)) return {.not_before = later};
  if (open == analyses_.end()) {
    const std::string_view path = names.text(mapping.name);
    auto analysis = std::make_unique<Analysis>(path, id, time_);
    analysis->binary.open(pid, mapping);
    if (const auto later = wait_to_open(*analysis, pid, path)) return {.not_before = later};
    open = analyses_.emplace(id, std::move(analysis)).first;
  }
  Analysis& analysis = *open->second;
  const u64 file_offset = ip - mapping.start + mapping.file_offset;
  const AccessName access = analysis.binary.access_at(file_offset, role).name;
  Answer answer;
  if (access.type && access.member) answer.member = analysis.names.text(*access.member);
  // The size of DWARF does not foretell everything, such as split units or a huge function.
  if (!has_room_for(0)) close_those_before(&Analysis::opened_at, end_of_time);
  return answer;
}

// Nothing if the binary's DWARF may be read now.
std::optional<u64> MemberFinder::wait_to_open(Analysis& analysis, u32 pid, std::string_view path) {
  // Another process may have the file within reach.
  if (analysis.binary.failure() != BinaryNames::Lack::nothing) return time_ + analysis_turn;
  const u64 size = analysis.binary.dwarf_size(pid);
  if (size == 0) return end_of_time;
  const auto fits = [&] {
    return analyses_.size() < most_open_analyses && has_room_for(room_for_dwarf(size));
  };
  if (room_for_dwarf(size) < usual_ceiling) {
    if (const auto later = wait_to_afford(static_cast<double>(size) * ns_for_dwarf_byte))
      return later;
    if (!fits()) close_those_before(&Analysis::opened_at, time_ - std::min(time_, analysis_turn));
    if (fits()) return {};
    if (!analyses_.empty()) return time_ + analysis_turn / 2;
  }
  if (refusals_.is_due(time_)) {
    refusals_ = Cadence(3600 * ns_per_second);
    log_(
        as_warning(fmt::format("the {} of DWARF of {} do not fit in the agent's memory, so its "
                               "members are only in reports of the spool",
                               format_size(size), printable(path))));
  }
  return time_ + 30 * analysis_turn;
}

// Nothing if the savings cover `cost` now. Full savings cover anything.
std::optional<u64> MemberFinder::wait_to_afford(double cost) const {
  const double lacking = std::min(cost, budget_ * most_savings) - savings_;
  if (lacking <= 0) return {};
  return time_ + static_cast<u64>(lacking / (budget_ * part_of_budget)) + ns_per_second;
}

bool MemberFinder::has_room_for(u64 bytes) {
  const u64 resident = own_resident_bytes().value_or(0);
  if (ceiling_ == 0) ceiling_ = std::max(usual_ceiling, resident + least_room);
  return resident + bytes <= ceiling_;
}

void MemberFinder::close_those_before(u64 Analysis::*when, u64 time) {
  if (std::erase_if(analyses_, [&](const auto& entry) { return *entry.second.*when < time; }) != 0)
    ::malloc_trim(0);
}

void MemberFinder::review() {
  const std::lock_guard lock(mutex_);
  if (analyses_.empty()) return;
  const u64 time = now();
  close_those_before(&Analysis::asked_at,
                     has_room_for(0) ? time - std::min(time, 6 * analysis_turn) : end_of_time);
}

}  // namespace addrtop::agent
