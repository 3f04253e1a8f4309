#pragma once

#include <map>
#include <unordered_set>

#include "capture/perf_event.h"
#include "formats/perf/loss_tally.h"
#include "model/sink.h"
#include "rings/io_loop.h"
#include "rings/perf_ring.h"
#include "symbols/build_id.h"

namespace addrtop {

// Follows the mappings, thread names and cgroups behind the samples, and the kernel's notices of
// throttling. Where it hears of every process, it passes on only those of the target.
class Sideband {
 public:
  // `site` is a command that has yet to exec, or every task. Each CPU gets a ring.
  Sideband(EventSite site, const std::vector<u32>& cpus);

  [[nodiscard]] int ring_fd(u32 cpu) const { return rings_.at(cpu).fd(); }
  void watch_rings(rings::IoLoop& loop, std::uint32_t tag) const;

  // Takes a process as it is now, and follows it and its children from here on.
  void adopt(u32 pid);
  // The same for one whose whole story the events will tell.
  void expect(u32 pid) { followed_.insert(pid); }
  // A process or cgroup that turns up in samples is adopted at the next deliver().
  void notice(SampleBatch batch);

  // Makes room in the rings.
  void read_rings();
  // Passes on all that happened before the call.
  void deliver(Sink& sink);

  void add_to(Totals& totals) const;

 private:
  bool concerns_target(const ProcessEvent& event);
  void name_new_cgroups(Sink& sink);

  EventSpec event_;
  std::map<u32, rings::PerfRing> rings_;
  perf::LossTally losses_;
  BuildIds build_ids_;
  std::vector<ProcessEvent> heard_;
  std::vector<ProcessEvent> accepted_;
  std::unordered_set<u32> followed_;
  std::unordered_set<u32> strangers_;
  std::unordered_set<u32> seen_cgroups_;
  std::vector<u32> new_cgroups_;
  std::unordered_map<u32, std::string> cgroup_paths_;
  u32 last_pid_ = 0;
  u32 last_cgroup_ = 0;
};

}  // namespace addrtop
