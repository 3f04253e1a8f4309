#include "capture/attachment.h"

#include <fcntl.h>
#include <sys/resource.h>

#include <thread>

#include "capture/procfs.h"
#include "events/system_files.h"
#include "model/clock.h"

namespace addrtop {
namespace {

constexpr int attach_attempts = 3;
constexpr std::size_t max_task_events = 4096;
constexpr u64 clone_wait = 60'000'000;

// Nothing if a thread came or went meanwhile, since a listing can then skip others.
std::optional<std::vector<u32>> list_threads(const Target& target) {
  std::vector<u32> tids;
  for (const u32 pid : target.processes()) {
    const std::vector<u32> threads = threads_of(pid);
    if (threads.size() != task_status(pid).value_or(TaskStatus{}).threads) return {};
    tids.insert(tids.end(), threads.begin(), threads.end());
  }
  return tids;
}

// A child inherits events early in clone() and shows in /proc late, so one that was begun before
// we attached could have none, and be missing from a listing too. A thread that sleeps, or that has
// since run its own code, is not in such a clone().
bool earlier_clones_finish(const std::vector<u32>& tids) {
  std::map<u32, TaskStatus> unsure;
  for (const u32 tid : tids) unsure.emplace(tid, task_status(tid).value_or(TaskStatus{}));
  for (const u64 deadline = now() + clone_wait; now() < deadline;) {
    std::erase_if(unsure, [](const auto& entry) {
      const TaskStatus& before = entry.second;
      if (before.state != 'R' && before.state != 'D') return true;
      const TaskStatus status = task_status(entry.first).value_or(TaskStatus{});
      return (status.state != 'R' && status.state != 'D') ||
             status.user_ticks != before.user_ticks || status.minor_faults != before.minor_faults;
    });
    if (unsure.empty()) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return false;
}

std::size_t task_event_budget() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  return std::min<std::size_t>(max_task_events, limit.rlim_cur / 2);
}

}  // namespace

Program program_for(EventRole role) {
  switch (role) {
    case EventRole::fault_entry: return Program::fault_entry;
    case EventRole::minor_fault: return Program::minor_fault;
    case EventRole::major_fault: return Program::major_fault;
    default: return Program::event;
  }
}

Attachment::Attachment(std::vector<EventSpec> events, const Target& target, const Command* command,
                       KernelPipeline& pipeline, const Sideband& sideband)
    : events_(std::move(events)),
      target_(target),
      pipeline_(pipeline),
      sideband_(sideband),
      online_cpus_(online_cpus()) {
  switch (target.kind()) {
    case Target::Kind::command:
      open_at({.task = static_cast<int>(command->pid()), .starts_at_exec = !command->is_loaded()});
      break;
    case Target::Kind::processes:
      if (!open_on_settled_processes()) open_on_cpus_for_members();
      break;
    case Target::Kind::threads:
      if (!open_on_threads(target.ids())) open_on_cpus_for_members();
      break;
    case Target::Kind::cgroup: {
      const auto folder = rings::checked_fd(
          ::open(target.cgroup_folder().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC),
          "open the cgroup");
      open_at({.task = folder.get(), .is_cgroup = true});
      break;
    }
    case Target::Kind::user: pipeline.object().control().scope = AT_SCOPE_USER; [[fallthrough]];
    case Target::Kind::system: open_at({}); break;
  }
}

void Attachment::open_at(EventSite site) {
  for (const EventSpec& event : events_) {
    for (const int cpu : cpus_for(event, site.task >= 0 && !site.is_cgroup)) {
      site.cpu = cpu;
      rings::UniqueFd fd = open_event(event, site);
      if (!fd) return;
      // Not through libbpf, which would enable the event at once and take over its descriptor.
      control_event(fd, PERF_EVENT_IOC_SET_BPF,
                    pipeline_.object().program_fd(program_for(event.role)));
      if (can_be_throttled(event.attr)) {
        control_event(fd, PERF_EVENT_IOC_SET_OUTPUT, sideband_.ring_fd(static_cast<u32>(cpu)));
      }
      if (!site.starts_at_exec) control_event(fd, PERF_EVENT_IOC_ENABLE);
      open_.push_back({std::move(fd), &event});
    }
  }
}

std::vector<int> Attachment::cpus_for(const EventSpec& event, bool on_task) const {
  // A fault that completes on a chosen CPU may have begun on any.
  const bool anywhere = target_.cpus().empty() || event.role == EventRole::fault_entry;
  // Throttling is told only in a ring, which an inherited event can have only on one CPU.
  if (on_task && anywhere && !can_be_throttled(event.attr)) return {-1};
  const std::vector<u32>& cpus = anywhere ? online_cpus_ : target_.cpus();
  return {cpus.begin(), cpus.end()};
}

bool Attachment::open_on_threads(const std::vector<u32>& tids) {
  std::size_t per_thread = 0;
  for (const EventSpec& event : events_) per_thread += cpus_for(event, true).size();
  if (per_thread * tids.size() > task_event_budget()) return false;
  for (const u32 tid : tids) open_at({.task = static_cast<int>(tid)});
  return true;
}

// A thread born while we attach may have inherited all, some or none of the events, and nothing
// says which. So an attempt counts only if no thread was born during it.
bool Attachment::open_on_settled_processes() {
  for (int attempt = 0; attempt < attach_attempts; ++attempt) {
    const auto tids = list_threads(target_);
    if (!tids) continue;
    if (!open_on_threads(*tids)) return false;
    if (earlier_clones_finish(*tids) && list_threads(target_) == tids) return true;
    open_.clear();
    runs_before_ = pipeline_.program_runs();
  }
  return false;
}

// Exact for any target, but other tasks pay for a call into BPF too.
void Attachment::open_on_cpus_for_members() {
  fell_back_ = true;
  BpfObject& object = pipeline_.object();
  const bool by_thread = target_.kind() == Target::Kind::threads;
  object.control().scope = by_thread ? AT_SCOPE_THREADS : AT_SCOPE_PROCESSES;
  object.follow_forks();
  // BPF adds the children of whoever is a member, so this ends when only they remain.
  for (bool added = true; added;) {
    added = false;
    for (const u32 id : by_thread ? target_.ids() : target_.processes())
      added |= object.add_member(id);
  }
  open_at({});
}

void Attachment::disable() {
  for (const OpenEvent& event : open_) control_event(event.fd, PERF_EVENT_IOC_DISABLE);
}

std::optional<u64> Attachment::skipped_samples() const {
  u64 occurrences = 0;
  for (const OpenEvent& event : open_) {
    if (event.spec->role == EventRole::fault_entry) continue;
    if (event.spec->attr.freq != 0 || event.spec->attr.sample_period != 1) return {};
    u64 count = 0;
    if (::read(event.fd.get(), &count, sizeof count) != sizeof count) return {};
    occurrences += count;
  }
  return occurrences - std::min(occurrences, pipeline_.program_runs() - runs_before_);
}

}  // namespace addrtop
