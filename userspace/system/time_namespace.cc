#include "system/time_namespace.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <charconv>

#include "model/clock.h"
#include "model/text.h"
#include "system/procfs.h"
#include "system/system_files.h"

namespace addrtop {
namespace {

// The inode of one of a process's namespaces; 0 if it is hidden from us.
u64 namespace_of(u32 pid, std::string_view kind) {
  struct stat status {};
  return ::stat(fmt::format("/proc/{}/ns/{}", pid, kind).c_str(), &status) == 0 ? status.st_ino : 0;
}

// The file is "monotonic SECONDS NANOSECONDS", and then the same for boottime.
ClockShifts shifts_for_children_of(u32 pid) {
  const std::string text = read_setting(fmt::format("/proc/{}/timens_offsets", pid));
  const auto words = split_at(text, " \n");
  if (words.size() < 6) return {};
  const auto number = [&words](std::size_t index) {
    std::int64_t value = 0;
    std::from_chars(words[index].begin(), words[index].end(), value);
    return static_cast<u64>(value);
  };
  return {number(1) * ns_per_second + number(2), number(4) * ns_per_second + number(5)};
}

ClockShifts own_clock_shifts() { return clock_shifts_of(static_cast<u32>(::gettid())); }

}  // namespace

ClockShifts clock_shifts_of(u32 pid) {
  constexpr u64 initial = 0xeffffffa;
  const u64 own = namespace_of(pid, "time");
  if (own == initial) return {};
  if (own == namespace_of(pid, "time_for_children")) return shifts_for_children_of(pid);
  // The process has made another namespace for its children. The maker of its own can tell of that.
  for (const u32 other : all_processes()) {
    if (namespace_of(other, "time_for_children") == own) return shifts_for_children_of(other);
  }
  // A new namespace starts as a copy of its maker's.
  return shifts_for_children_of(pid);
}

void adopt_kernel_clock() { own_clock_shift = own_clock_shifts().monotonic; }

u64 boot_wall_time() {
  const u64 shift = own_clock_shifts().boottime;
  return now(CLOCK_REALTIME) - now(CLOCK_BOOTTIME) + shift;
}

}  // namespace addrtop
