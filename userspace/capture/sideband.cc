#include "capture/sideband.h"

#include "capture/cgroups.h"
#include "capture/procfs.h"
#include "model/clock.h"
#include "model/error.h"

namespace addrtop {
namespace {

// Within the 516 KiB for each CPU that a user may lock without CAP_IPC_LOCK.
constexpr std::size_t ring_size = std::size_t{256} << 10;

EventSpec sideband_event() {
  EventSpec event{.name = "mappings and thread names"};
  perf_event_attr& attr = event.attr;
  attr.type = PERF_TYPE_SOFTWARE;
  attr.config = PERF_COUNT_SW_DUMMY;
  attr.sample_type = PERF_SAMPLE_TIME;
  attr.sample_id_all = attr.mmap = attr.mmap2 = attr.mmap_data = 1;
  attr.comm = attr.comm_exec = attr.task = 1;
  attr.exclude_kernel = attr.exclude_hv = 1;
  attr.watermark = 1;
  attr.wakeup_watermark = ring_size / 4;
  return event;
}

}  // namespace

Sideband::Sideband(EventSite site, const std::vector<u32>& cpus) : event_(sideband_event()) {
  for (const u32 cpu : cpus) {
    site.cpu = static_cast<int>(cpu);
    rings::UniqueFd event = open_event(event_, site);
    if (!event) throw failure("the command was stopped before it could start", "run it again");
    if (!site.starts_at_exec) control_event(event, PERF_EVENT_IOC_ENABLE);
    try {
      rings_.try_emplace(cpu, std::move(event), ring_size);
    } catch (const std::system_error& error) {
      throw failure("cannot map a perf ring: " + error.code().message(),
                    "raise ulimit -l or kernel.perf_event_mlock_kb, or grant CAP_IPC_LOCK");
    }
  }
}

void Sideband::watch_rings(rings::IoLoop& loop, std::uint32_t tag) const {
  for (const auto& [cpu, ring] : rings_) loop.watch(ring.fd(), tag);
}

void Sideband::adopt(u32 pid) {
  if (!followed_.insert(pid).second) return;
  for (ProcessEvent& event : snapshot_process(pid)) accepted_.push_back(std::move(event));
}

void Sideband::notice(SampleBatch batch) {
  for (const Sample* sample : batch) {
    if (sample->pid != last_pid_) {
      last_pid_ = sample->pid;
      if (!followed_.contains(last_pid_)) strangers_.insert(last_pid_);
    }
    if (sample->cgroup != last_cgroup_) {
      last_cgroup_ = sample->cgroup;
      if (seen_cgroups_.insert(last_cgroup_).second) new_cgroups_.push_back(last_cgroup_);
    }
  }
}

void Sideband::read_rings() {
  for (auto& [cpu, ring] : rings_) {
    ring.drain([this](Bytes bytes) {
      const perf::Record record(bytes);
      losses_.count(record, {});
      if (auto event = perf::parse_process_event(record)) {
        event->time = perf::time_of(event_.attr, record).value_or(0);
        heard_.push_back(std::move(*event));
      }
    });
  }
}

void Sideband::deliver(Sink& sink) {
  // A later event may come from a child whose fork is in a ring that was read just too early.
  const u64 cutoff = now();
  read_rings();
  std::ranges::stable_sort(heard_, {}, &ProcessEvent::time);
  auto next = heard_.begin();
  for (; next != heard_.end() && next->time <= cutoff; ++next) {
    if (concerns_target(*next)) accepted_.push_back(std::move(*next));
  }
  heard_.erase(heard_.begin(), next);

  for (const u32 pid : strangers_) adopt(pid);
  strangers_.clear();
  last_pid_ = 0;

  for (ProcessEvent& event : accepted_) {
    if ((event.protection & PROT_EXEC) != 0 && event.inode != 0)
      event.build_id = build_ids_.of(event);
    sink.on_process_event(event);
  }
  accepted_.clear();
  if (!new_cgroups_.empty()) name_new_cgroups(sink);
}

bool Sideband::concerns_target(const ProcessEvent& event) {
  if (event.kind == ProcessEvent::Kind::fork && event.pid != event.parent_pid) {
    // Either way this settles a pid that is being reused.
    if (!followed_.contains(event.parent_pid)) {
      followed_.erase(event.pid);
      return false;
    }
    followed_.insert(event.pid);
  }
  // After an exec the events tell everything, even of a process that is gone by now.
  if (event.kind == ProcessEvent::Kind::exec && strangers_.contains(event.pid))
    followed_.insert(event.pid);
  return followed_.contains(event.pid);
}

void Sideband::name_new_cgroups(Sink& sink) {
  const auto is_listed = [this](u32 id) { return cgroup_paths_.contains(id); };
  if (!std::ranges::all_of(new_cgroups_, is_listed)) cgroup_paths_ = list_cgroups();
  for (const u32 id : new_cgroups_) {
    if (!is_listed(id)) continue;
    sink.on_process_event(
        {.kind = ProcessEvent::Kind::cgroup, .inode = id, .name = cgroup_paths_[id]});
  }
  new_cgroups_.clear();
}

void Sideband::add_to(Totals& totals) const {
  totals.throttled_ns += losses_.throttled_ns();
  totals.lost_process_events += losses_.lost();
}

}  // namespace addrtop
