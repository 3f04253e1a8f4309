#include "capture/sideband/sideband.h"

#include <fcntl.h>
#include <fmt/format.h>

#include "capture/perf/ring_sizes.h"
#include "capture/sideband/bystanders.h"
#include "events/perf_event.h"
#include "formats/recording/metadata.h"
#include "system/cgroups.h"
#include "system/privileges.h"
#include "system/procfs.h"
#include "system/system_files.h"

namespace addrtop {
namespace {

// A user without CAP_IPC_LOCK may lock 516 KiB for each CPU, and needs more of it for samples.
constexpr std::size_t ring_size_for_everyone = std::size_t{256} << 10;
constexpr std::size_t ring_size_for_tasks = std::size_t{128} << 10;
// Past this, a process is read only when its events can be passed on, at the risk that it is gone.
constexpr std::size_t most_snapshot_bytes = std::size_t{2} << 20;

std::size_t ring_size_for(bool hears_everyone) {
  return hears_everyone ? sideband_ring_size(online_cpus().size(), current_privileges().ipc_lock)
                        : ring_size_for_tasks;
}

// The place may lie past the end of what `start` points into.
void prefetch(const std::byte* start, std::uintptr_t ahead) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(
      reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(start) + ahead));
}

std::future<rings::UniqueFd> open_on_own_task(EventSpec event) {
  return std::async(std::launch::async | std::launch::deferred,
                    [event = std::move(event), task = ::gettid()]() mutable {
                      return open_event(event, {.task = task});
                    });
}

bool hides_mappings(u32 pid) {
  const rings::UniqueFd maps(
      ::open(fmt::format("/proc/{}/maps", pid).c_str(), O_RDONLY | O_CLOEXEC));
  return !maps && errno == EACCES;
}

}  // namespace

Sideband::Sideband(EventClock& clock, const Setup& setup)
    : event_(dummy_event("mappings and thread names")),
      ring_size_(std::min(ring_size_for(setup.hears_everyone), setup.largest_ring)),
      first_on_task_(setup.expects_events_on_tasks ? open_on_own_task(event_)
                                                   : std::future<rings::UniqueFd>()),
      hears_everyone_(setup.hears_everyone),
      names_addresses_(setup.names_addresses),
      probes_(names_addresses_ ? MappingProbes(!hears_everyone_) : MappingProbes()),
      deferred_(known_, setup.is_needed_at_once),
      names_(clock, followed_, names_addresses_),
      clock_(clock) {
  perf_event_attr& attr = event_.attr;
  clock.apply_to(attr);
  holder_ = event_;
  // Each checkpoint reads these rings anyway, and a waking in between costs as much as it does.
  holder_.attr.wakeup_watermark = static_cast<u32>(
      std::max(std::min(ring_size_, ring_size_for_everyone) / 8 * 3, ring_size_ / 4));
  event_.role = EventRole::sideband;
  attr.mmap = attr.mmap2 = attr.mmap_data = attr.comm = attr.comm_exec = attr.task = 1;
}

void Sideband::open_rings() {
  if (!rings_.by_cpu().empty()) return;
  for (const u32 cpu : online_cpus()) {
    rings_.add(holder_, cpu, ring_size_);
    add_cpu(cpu);
  }
  first_on_task_ = {};
}

// In the same rings as the kernel's own records, these have the same clock and pids, and their
// losses are counted.
void Sideband::hear_changes_on(u32 cpu) {
  if (!probes_.is_loaded()) return;
  EventSpec output = dummy_event("changes of mappings");
  output.attr.config = PERF_COUNT_SW_BPF_OUTPUT;
  output.attr.sample_type = MappingChange::sample_type;
  output.attr.sample_period = 1;
  clock_.apply_to(output.attr);
  try {
    const auto& event = probe_outputs_[cpu] = open_event(output, {.cpu = static_cast<int>(cpu)});
    connect(event.get(), cpu);
    if (is_started_) control_event(event.get(), PERF_EVENT_IOC_ENABLE);
    if (probes_.set_output(cpu, event.get())) return;
  } catch (const std::runtime_error&) {
    // Reading the maps of processes takes the probes' place.
  }
  probes_.unload();
  probe_outputs_.clear();
}

void Sideband::add_cpu(u32 cpu) {
  hear_changes_on(cpu);
  if (!hears_everyone_) return;
  rings::UniqueFd& event = on_cpus_[cpu] = open_event(event_, {.cpu = static_cast<int>(cpu)});
  connect(event.get(), cpu);
  if (is_started_) control_event(event.get(), PERF_EVENT_IOC_ENABLE);
}

void Sideband::start() {
  for (const auto* events : {&on_cpus_, &probe_outputs_}) {
    for (const auto& [cpu, event] : *events) control_event(event.get(), PERF_EVENT_IOC_ENABLE);
  }
  is_started_ = true;
}

void Sideband::adopt(u32 pid) {
  // Every process outside our pid namespace has the number 0.
  if (pid == 0 || !followed_.add(pid)) return;
  probes_.unmute(pid);
  snapshots_.size() < most_snapshot_bytes ? take_snapshot(pid) : awaiting_snapshots_.push_back(pid);
  if (hides_mappings(pid)) hidden_.insert(pid);
}

void Sideband::take_snapshot(u32 pid) {
  ByteWriter packed;
  snapshot_process(pid, [&](const ProcessEvent& event) {
    packed.clear();
    recording::encode_process_event(event, packed);
    snapshots_.sized(packed.bytes());
  });
}

void Sideband::deliver_snapshots(Sink& sink) {
  const ByteWriter snapshots = std::exchange(snapshots_, {});
  for (ByteReader in(snapshots.bytes()); !in.empty();) {
    if (auto event = recording::decode_process_event(in.sized())) follow_and_pass_on(*event, sink);
  }
  for (const u32 pid : std::exchange(awaiting_snapshots_, {}))
    snapshot_process(pid, [&](ProcessEvent& event) { follow_and_pass_on(event, sink); });
}

void Sideband::notice(SampleBatch batch) {
  if (is_of_one_process(batch) && !drops_unsampled_ && !remaps_.needs_addresses())
    batch = batch.first(1);
  for (const Sample* sample : batch) {
    names_.notice(*sample);
    if (has(*sample, AT_HAS_ADDR)) remaps_.notice(sample->pid, sample->addr);
    notice_address(*sample);
    if (drops_unsampled_) {
      mappings_.notice(sample->pid, sample->time);
      threads_.notice(sample->tid);
    }
    if (sample->pid != last_pid_) {
      last_pid_ = sample->pid;
      remaps_.notice(last_pid_);
      fleeting_.notice(last_pid_);
      sampled_hidden_ += hidden_.erase(last_pid_);
      if (!followed_.contains(last_pid_)) strangers_.insert(last_pid_);
    }
    if (sample->cgroup != last_cgroup_) {
      last_cgroup_ = sample->cgroup;
      if (seen_cgroups_.insert(last_cgroup_).second) new_cgroups_.push_back(last_cgroup_);
    }
  }
}

// The kernel tells of a loss only with the next record that fits, which may never come. So a ring
// that has no room for the longest record counts as overrun too.
void Sideband::read_rings() {
  constexpr u64 longest_record = 4352;
  for (auto& [cpu, ring] : rings_.by_cpu()) {
    const u64 head = ring.head();
    const bool was_full = head - ring.control().data_tail + longest_record > ring.size();
    u64& last_time = last_times_[cpu];
    ring.drain_until(head, [&](Bytes bytes) {
      // Another CPU wrote the records, and each one's place is known only from the one before.
      for (const std::uintptr_t ahead : {512U, 576U, 640U}) prefetch(bytes.data(), ahead);
      ++record_count_;
      if (const auto time = drops_unsampled_ ? threads_.take(bytes) : std::nullopt) {
        last_time = std::max(last_time, *time);
      } else {
        take_record(bytes, last_time);
      }
    });
    if (was_full) remaps_.note_loss(last_time);
    last_heard_ = std::max(last_heard_, last_time);
  }
}

// `last_time` is that of the ring's previous record, and becomes that of this one.
void Sideband::take_record(Bytes bytes, u64& last_time) {
  const perf::Record record(bytes);
  if (const auto change = MappingChange::from(record)) {
    last_time = std::max(last_time, change->time);
    return take_change(bytes, *change);
  }
  if (record.type == PERF_RECORD_LOST) remaps_.note_loss(last_time);
  // PEBS can send a record round the program.
  if (record.type == PERF_RECORD_SAMPLE) ++stray_samples_;
  losses_.count(record, {});
  const auto take_time = [&] {
    const u64 time = perf::time_of(event_.attr, record).value_or(0);
    last_time = std::max(last_time, time);
    return time;
  };
  if (MappingBacklog::takes(record)) {
    mappings_.add(bytes, take_time());
  } else if (auto event = perf::parse_process_event(record)) {
    heard_.emplace_back(std::move(*event)).time = take_time();
  }
}

void Sideband::take_change(Bytes record, const MappingChange& change) {
  if (!followed_.contains(change.pid)) unfollowed_changers_.try_emplace(change.pid, change);
  if (change.kind == AT_UNMAPPED) return mappings_.add_removal(record, change);
  changes_.push_back(change);
  if (drops_unsampled_ && change.kind != AT_HEAP_PIECE) mappings_.notice(change.pid, change.time);
}

void Sideband::deliver(Sink& sink) {
  fleeting_ = {};
  const u64 complete_until = read_complete_part();
  threads_.release(heard_, mappings_);
  for (MappingBacklog::Entry& entry : mappings_.entries()) entry.is_undecided = false;
  drop_records_of_bystanders(complete_until);
  deliver_until(sink, complete_until, false);
}

u64 Sideband::deliver_sampled(Sink& sink, u64 settled, bool needs_every_thread) {
  const u64 complete_until = read_complete_part();
  if (needs_every_thread) threads_.release(heard_, mappings_);
  const u64 first_open_thread = threads_.thin(heard_, mappings_, complete_until, settled);
  const u64 last_free =
      std::min(first_open_thread, fleeting_.thin(heard_, mappings_.entries(), settled)) - 1;
  drop_records_of_bystanders(complete_until);
  // The samples before the first call were not noted.
  const bool knows_samples = std::exchange(drops_unsampled_, true);
  if (knows_samples) mappings_.drop_replaced(heard_, settled);
  // Without the probes no deferred mapping would be seen to end.
  deliver_until(sink, complete_until, knows_samples && probes_.is_loaded());
  const u64 delivered_before = delivered_until_;
  delivered_until_ = std::max(delivered_until_, std::min(settled, last_free));
  // The addresses of some samples are found only once their code is delivered.
  const u64 served_until = deferred_.has_any() ? delivered_before : delivered_until_;
  deferred_.forget_until(served_until);
  return served_until;
}

bool Sideband::is_pressed() const {
  constexpr std::size_t large_backlog = std::size_t{512} << 10;
  const std::size_t backlog = heard_.size() * sizeof(ProcessEvent) +
                              changes_.size() * sizeof(MappingChange) + mappings_.bytes_held() +
                              threads_.bytes_held();
  return backlog > large_backlog || now() < expects_newcomers_until_;
}

// An event from a child may be read before its fork, in a ring that was read just too early. By a
// second reading the forks of all that the first brought are in. Returns the time of the last.
u64 Sideband::read_complete_part() {
  read_rings();
  const u64 time = last_heard_;
  read_rings();
  return time;
}

// A record that is not ready stays, since its process's birth or first sample may be yet to come.
void Sideband::drop_records_of_bystanders(u64 complete_until) {
  Bystanders bystanders(followed_, strangers_, heard_);
  std::erase_if(mappings_.entries(), [&](const MappingBacklog::Entry& entry) {
    return bystanders.contains(entry.pid) && entry.time <= complete_until &&
           !fleeting_.must_wait(entry.pid, entry.time);
  });
}

void Sideband::deliver_until(Sink& sink, u64 time, bool may_defer) {
  const auto is_ready = [&](const auto& event) {
    return event.time <= time && !fleeting_.must_wait(event.pid, event.time);
  };
  deliver_snapshots(sink);
  if (!may_defer) {
    deferred_.release_all(due_, past_);
    pass_on_deferred(sink);
  }
  mappings_.take_if(
      [&](const auto& entry) {
        return !entry.is_undecided && !entry.awaits_thread && is_ready(entry);
      },
      heard_);
  const auto waiting = std::stable_partition(heard_.begin(), heard_.end(), is_ready);
  if (!std::ranges::is_sorted(heard_.begin(), waiting, {}, &ProcessEvent::time))
    std::ranges::stable_sort(heard_.begin(), waiting, {}, &ProcessEvent::time);
  std::erase_if(changes_, [&](const MappingChange& change) {
    if (!is_ready(change)) return false;
    ready_changes_.push_back(change);
    return true;
  });
  std::ranges::stable_sort(ready_changes_, {}, &MappingChange::time);
  bool has_newcomer = strangers_.size() > strangers_.count(0);
  for (auto next = heard_.begin(); next != waiting; ++next) {
    pass_on_changes(next->time, sink);
    // After an exec the events tell everything, even of a process that is gone by now.
    if (next->kind == ProcessEvent::Kind::exec && next->pid != 0 && strangers_.contains(next->pid))
      expect(next->pid);
    if (!followed_.accept(*next)) continue;
    if (probes_.is_loaded()) known_.name_if_at_heap(*next);
    has_newcomer |= next->kind == ProcessEvent::Kind::fork && next->pid != next->parent_pid;
    if (may_defer && deferred_.take(*next, due_)) continue;
    pass_on_deferred(sink);
    follow_and_pass_on(*next, sink);
  }
  pass_on_changes(end_of_time, sink);
  if (may_defer) deferred_.release_needed(delivered_until_, due_, past_);
  pass_on_deferred(sink);
  if (has_newcomer) expects_newcomers_until_ = now() + 2 * ns_per_second;
  heard_.erase(heard_.begin(), waiting);

  for (const u32 pid : strangers_) {
    adopt(pid);
    sampled_hidden_ += hidden_.erase(pid);
  }
  strangers_.clear();
  last_pid_ = 0;
  mute_bystanders(time);
  deliver_snapshots(sink);

  std::vector<ProcessEvent> found;
  if (sweeps_.is_due(now())) followed_.sweep(clock_.now(), found);
  for (ProcessEvent& exit : found) follow_and_pass_on(exit, sink);
  found.clear();
  remaps_.find(clock_.now(), names_addresses_ && !probes_.is_loaded(), found, [&](u32 pid) {
    deferred_.release_process(pid, due_);
    pass_on_deferred(sink);
  });
  known_.forget_unused_names();
  for (ProcessEvent& event : found) {
    followed_.accept(event);
    followed_.note_thread(event);
    names_.follow(event);
  }
  names_.take(found);
  for (const ProcessEvent& event : found) pass_on(event, sink);
  if (!new_cgroups_.empty()) name_new_cgroups(sink);
  names_.announce_kernel_symbols(sink);
}

// A process is a bystander if it is not followed once every event before its change was passed on.
void Sideband::mute_bystanders(u64 complete_until) {
  for (const auto& [pid, change] : unfollowed_changers_) {
    if (change.time <= complete_until && !fleeting_.must_wait(pid, change.time) &&
        !followed_.contains(pid))
      probes_.mute(pid, change.identity);
  }
  unfollowed_changers_.clear();
}

void Sideband::pass_on_changes(u64 until, Sink& sink) {
  for (; !ready_changes_.empty() && ready_changes_.front().time <= until;
       ready_changes_.pop_front()) {
    if (!followed_.contains(ready_changes_.front().pid)) continue;
    deferred_.release_for(ready_changes_.front(), due_);
    pass_on_deferred(sink);
    for (ProcessEvent& event : known_.events_for(ready_changes_.front())) {
      followed_.accept(event);
      follow_and_pass_on(event, sink);
    }
  }
}

void Sideband::pass_on_deferred(Sink& sink) {
  for (ProcessEvent& mapping : due_) follow_and_pass_on(mapping, sink);
  due_.clear();
  for (const ProcessEvent& event : past_) pass_on(event, sink);
  past_.clear();
}

void Sideband::follow_and_pass_on(ProcessEvent& event, Sink& sink) {
  followed_.note_thread(event);
  known_.follow(event);
  remaps_.follow(event);
  names_.follow(event);
  pass_on(event, sink);
}

void Sideband::pass_on(const ProcessEvent& event, Sink& sink) {
  for (const auto& listener : listeners_) listener(event);
  sink.on_process_event(event);
}

void Sideband::name_new_cgroups(Sink& sink) {
  const auto is_listed = [this](u32 id) { return cgroup_paths_.contains(id); };
  if (!std::ranges::all_of(new_cgroups_, is_listed)) {
    cgroup_paths_ = list_cgroups();
    // Ids are not reused, so those of removed cgroups would pile up.
    if (seen_cgroups_.size() > 2 * cgroup_paths_.size() + 1024)
      std::erase_if(seen_cgroups_, [&](u32 id) { return !is_listed(id); });
  }
  for (const u32 id : new_cgroups_) {
    if (!is_listed(id)) continue;
    sink.on_process_event(
        {.kind = ProcessEvent::Kind::cgroup, .inode = id, .name = cgroup_paths_[id]});
  }
  new_cgroups_.clear();
}

void Sideband::add_to(Totals& totals, bool has_events_in_rings) const {
  totals.lost_process_events += losses_.overrun();
  if (!has_events_in_rings) return;
  totals.throttled_ns += losses_.throttled_ns();
  totals.lost += losses_.dropped_by_hardware() + stray_samples_;
}

}  // namespace addrtop
