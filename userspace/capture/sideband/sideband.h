#pragma once

#include <deque>
#include <functional>
#include <future>
#include <unordered_set>

#include "capture/bpf/mapping_probes.h"
#include "capture/perf/event_clock.h"
#include "capture/perf/ring_set.h"
#include "capture/sideband/deferred_mappings.h"
#include "capture/sideband/fleeting_processes.h"
#include "capture/sideband/fleeting_threads.h"
#include "capture/sideband/followed_processes.h"
#include "capture/sideband/live_names.h"
#include "capture/sideband/remap_finder.h"
#include "formats/perf/records.h"
#include "model/sink.h"

namespace addrtop {

// Follows the mappings, thread names and cgroups behind the samples, and the kernel's notices of
// throttling. Where it hears of every process, it passes on only those of the target.
class Sideband {
 public:
  struct Setup {
    bool hears_everyone;  // or else only the tasks on which task_event() is opened
    bool expects_events_on_tasks;
    bool names_addresses;  // as in CaptureOptions
    std::size_t largest_ring;
    DeferredMappings::PathTest is_needed_at_once;
  };

  Sideband(EventClock& clock, const Setup& setup);
  // Opens the rings, before any event is connected. The first event on any task makes the kernel
  // wait for a grace period, which the constructor begins: slow work in between is free.
  void open_rings();
  // Starts to hear of every process, if this sideband does so at all.
  void start();
  [[nodiscard]] bool hears_everyone() const { return hears_everyone_; }
  [[nodiscard]] bool is_started() const { return is_started_; }
  void watch_rings(rings::IoLoop& loop, std::uint32_t tag) const { rings_.watch(loop, tag); }

  [[nodiscard]] const EventSpec& task_event() const { return event_; }
  // Sends the records of an event on `cpu` here.
  void connect(int event, u32 cpu) { rings_.connect(event, cpu); }
  // Listens on a CPU that has come online.
  void add_cpu(u32 cpu);
  // `listener` gets each event before the sink does.
  void listen(std::function<void(const ProcessEvent&)> listener) {
    listeners_.push_back(std::move(listener));
  }

  // Takes a process as it is now, and follows it and its children from here on.
  void adopt(u32 pid);
  // Follows a process whose whole story the events will tell.
  void expect(u32 pid) {
    if (followed_.add(pid)) probes_.unmute(pid);
  }
  [[nodiscard]] bool follows(u32 pid) const { return followed_.contains(pid); }
  [[nodiscard]] std::vector<u32> threads() const { return followed_.threads(); }
  // A process or cgroup that turns up in samples is adopted at the next deliver().
  void notice(SampleBatch batch);
  // Notes an address that was found after its sample was noticed. That must be before the next
  // delivery, if the sample's time is no later than delivered_until().
  void notice_address(const Sample& sample) {
    if (drops_unsampled_ && has(sample, AT_HAS_ADDR))
      deferred_.notice(sample.pid, sample.addr, sample.time);
  }

  [[nodiscard]] LiveNames& names() { return names_; }
  // Makes room in the rings.
  void read_rings();
  // Passes on all that happened before the call.
  void deliver(Sink& sink);
  // Delivers without the processes, threads, mappings and names that come and go unsampled, given
  // that every sample up to `settled` has been noticed. Returns the time up to which it has passed
  // everything on.
  u64 deliver_sampled(Sink& sink, u64 settled, bool needs_every_thread);
  // The time up to which deliver_sampled() has passed on all but the deferred mappings of data.
  [[nodiscard]] u64 delivered_until() const { return delivered_until_; }
  // Whether a late delivery would cost much memory, or the names of processes that are gone by
  // then.
  [[nodiscard]] bool is_pressed() const;
  // How many records the kernel has written since the last call.
  u64 take_record_count() { return std::exchange(record_count_, 0); }

  // What the rings tell of throttled and lost samples is for the capture whose events write there.
  void add_to(Totals& totals, bool has_events_in_rings) const;
  // How many sampled processes would not show us their mappings.
  [[nodiscard]] u64 hidden_processes() const { return sampled_hidden_; }
  // The names of the programs from which the kernel took the events of their task.
  [[nodiscard]] const std::set<std::string>& set_id_programs() const {
    return followed_.set_id_programs();
  }

 private:
  void hear_changes_on(u32 cpu);
  void take_record(Bytes bytes, u64& last_time);
  void take_change(Bytes record, const MappingChange& change);
  void pass_on_changes(u64 until, Sink& sink);
  void mute_bystanders(u64 complete_until);
  u64 read_complete_part();
  void drop_records_of_bystanders(u64 complete_until);
  void deliver_until(Sink& sink, u64 time, bool may_defer);
  void pass_on_deferred(Sink& sink);
  void take_snapshot(u32 pid);
  void deliver_snapshots(Sink& sink);
  void follow_and_pass_on(ProcessEvent& event, Sink& sink);
  void pass_on(const ProcessEvent& event, Sink& sink);
  void name_new_cgroups(Sink& sink);

  EventSpec event_;
  EventSpec holder_;
  std::size_t ring_size_;
  std::future<rings::UniqueFd> first_on_task_;
  RingSet rings_;
  bool is_started_ = false;
  bool hears_everyone_;
  std::map<u32, rings::UniqueFd> on_cpus_;
  bool names_addresses_;
  MappingProbes probes_;
  std::map<u32, rings::UniqueFd> probe_outputs_;  // by CPU
  std::vector<std::function<void(const ProcessEvent&)>> listeners_;
  u64 stray_samples_ = 0;
  perf::LossTally losses_;
  std::vector<ProcessEvent> heard_;  // all but those that wait unparsed in the next two
  MappingBacklog mappings_;
  FleetingThreads threads_;
  std::vector<MappingChange> changes_;       // those whose meaning depends on earlier events
  std::deque<MappingChange> ready_changes_;  // in time order
  std::unordered_map<u32, MappingChange> unfollowed_changers_;  // the first change, by pid
  u64 last_heard_ = 0;
  std::map<u32, u64> last_times_;  // of each CPU's records
  u64 record_count_ = 0;
  u64 expects_newcomers_until_ = 0;  // on the clock of now()
  bool drops_unsampled_ = false;
  ByteWriter snapshots_;  // of adopted processes: events, packed as in a recording
  std::vector<u32> awaiting_snapshots_;
  FollowedProcesses followed_;
  KnownMappings known_;
  RemapFinder remaps_{known_};
  DeferredMappings deferred_;
  std::vector<ProcessEvent> due_;   // deferred mappings that are to be passed on
  std::vector<ProcessEvent> past_;  // the same, of those that are gone again
  LiveNames names_;
  EventClock& clock_;
  Cadence sweeps_{5 * ns_per_second};
  FleetingProcesses fleeting_;
  u64 delivered_until_ = 0;
  std::unordered_set<u32> strangers_;
  std::unordered_set<u32> hidden_;  // not yet sampled
  u64 sampled_hidden_ = 0;
  std::unordered_set<u32> seen_cgroups_;
  std::vector<u32> new_cgroups_;
  std::unordered_map<u32, std::string> cgroup_paths_;
  u32 last_pid_ = 0;
  u32 last_cgroup_ = 0;
};

}  // namespace addrtop
