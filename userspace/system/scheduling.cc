#include "system/scheduling.h"

#include <fmt/format.h>
#include <sched.h>

#include <array>
#include <ctime>

#include "model/clock.h"
#include "model/text.h"
#include "model/units.h"
#include "system/procfs.h"
#include "system/system_files.h"

namespace addrtop {
namespace {

// One cpu_set_t holds 1,024 CPUs, and Linux allows 8,192.
using CpuMask = std::array<cpu_set_t, 8>;

}  // namespace

// "time on a CPU, time in a queue, number of turns"
std::optional<ThreadUsage> usage_of_thread(u32 tid) {
  const std::string text = read_setting(fmt::format("/proc/{0}/task/{0}/schedstat", tid));
  const auto fields = split_at(text, " ");
  if (fields.size() < 3) return {};
  return ThreadUsage{parse_integer(fields[0]).value_or(0), parse_integer(fields[2]).value_or(0)};
}

std::optional<u64> cpu_time_of_process(u32 pid) {
  clockid_t clock = 0;
  timespec time{};
  if (::clock_getcpuclockid(static_cast<pid_t>(pid), &clock) != 0 ||
      ::clock_gettime(clock, &time) != 0)
    return {};
  return nanoseconds_of(time);
}

void confine_to(const std::vector<u32>& cpus) {
  CpuMask allowed{};
  CpuMask chosen{};
  ::sched_getaffinity(0, sizeof allowed, allowed.data());
  for (const u32 cpu : cpus) {
    if (CPU_ISSET_S(cpu, sizeof allowed, allowed.data()))
      CPU_SET_S(cpu, sizeof chosen, chosen.data());
  }
  ::sched_setaffinity(0, sizeof chosen, chosen.data());  // an empty set is refused
}

void lift_confinement(pthread_t thread) {
  CpuMask allowed{};
  if (::sched_getaffinity(0, sizeof allowed, allowed.data()) == 0)
    ::pthread_setaffinity_np(thread, sizeof allowed, allowed.data());
}

UsableCpus::UsableCpus() : others_(online_cpus()) {}

void UsableCpus::add_thread(u32 tid) {
  CpuMask allowed{};
  if (are_all() ||
      ::sched_getaffinity(static_cast<pid_t>(tid), sizeof allowed, allowed.data()) != 0)
    return;
  std::erase_if(others_, [&](u32 cpu) {
    if (!CPU_ISSET_S(cpu, sizeof allowed, allowed.data())) return false;
    usable_.push_back(cpu);
    return true;
  });
}

void UsableCpus::add_process(u32 pid) {
  add_thread(pid);
  if (are_all()) return;
  for (const u32 tid : threads_of(pid)) add_thread(tid);
}

}  // namespace addrtop
