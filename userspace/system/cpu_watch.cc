#include "system/cpu_watch.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "model/text.h"
#include "model/units.h"
#include "system/system_files.h"

namespace addrtop {

std::vector<u32> present_cpus() {
  auto cpus = parse_cpu_list(read_setting("/sys/devices/system/cpu/present"));
  return cpus ? std::move(*cpus) : online_cpus();
}

u64 busy_time_of(const std::vector<u32>& cpus) {
  const std::string text = read_text_file("/proc/stat").value_or("");
  u64 ticks = 0;
  for (const std::string_view line : split_lines(text)) {
    if (!line.starts_with("cpu")) break;
    const auto fields = split_at(line, " ");
    const auto cpu = parse_integer(fields[0].substr(3));
    if (fields.size() < 8 || (cpu ? std::ranges::count(cpus, *cpu) == 0 : !cpus.empty())) continue;
    // User, nice, system, and both kinds of interrupt.
    for (const std::size_t field : {1U, 2U, 3U, 6U, 7U})
      ticks += parse_integer(fields[field]).value_or(0);
    if (!cpu) break;
  }
  // Where a sandbox hides that file, we count one busy CPU.
  return text.empty() ? now() : ticks * (ns_per_second / static_cast<u64>(::sysconf(_SC_CLK_TCK)));
}

bool are_cpus_crowded() {
  // The fourth field is "runnable/all", and we are among the first.
  const std::string load = read_setting("/proc/loadavg");
  const auto fields = split_at(load, " /");
  return fields.size() < 4 || parse_integer(fields[3]).value_or(0) > online_cpus().size();
}

// The kernel makes a CPU's topology folder anew each time that it comes online.
std::vector<u32> CpuWatch::look() {
  const auto online = parse_cpu_list(read_setting("/sys/devices/system/cpu/online"));
  if (!online) return {};
  std::map<u32, u64> lives;
  std::vector<u32> arrivals;
  for (const u32 cpu : *online) {
    struct stat status {};
    ::stat(fmt::format("/sys/devices/system/cpu/cpu{}/topology", cpu).c_str(), &status);
    lives[cpu] = status.st_ino;
    const auto known = lives_.find(cpu);
    if (known == lives_.end() || known->second != status.st_ino) arrivals.push_back(cpu);
  }
  lives_ = std::move(lives);
  return arrivals;
}

}  // namespace addrtop
