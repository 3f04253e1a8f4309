#pragma once

#include <map>
#include <tuple>

#include "binary/build_id.h"
#include "capture/perf/event_clock.h"
#include "capture/sideband/followed_processes.h"
#include "capture/sideband/jit_symbols.h"
#include "capture/sideband/thread_stacks.h"
#include "model/clock.h"
#include "symbols/kernel_addresses.h"

namespace addrtop {

// What names will need, and can be learnt only while the target runs: build ids, thread stacks, and
// the symbols of JITs and of the kernel.
class LiveNames {
 public:
  // Unless `are_wanted`, it learns nothing.
  LiveNames(EventClock& clock, const FollowedProcesses& followed, bool are_wanted)
      : clock_(clock), followed_(followed), are_wanted_(are_wanted), probes_(are_wanted) {}

  void notice(const Sample& sample) { kernel_addresses_.notice(sample); }
  [[nodiscard]] NameProbes& probes() { return probes_; }

  // Takes in an event, in time order, and gives a mapping its id.
  void follow(ProcessEvent& event);
  // Adds the events of what has become known. Call it regularly.
  void take(std::vector<ProcessEvent>& events);
  void announce_kernel_symbols(Sink& sink);

 private:
  struct Moment {
    u64 time;
    u64 wall_time;
  };

  // Of a mapping's file: its device, inode and path.
  using FileKey = std::tuple<u64, u64, std::string>;

  const Moment& present();
  void identify(ProcessEvent& mapping);

  EventClock& clock_;
  const FollowedProcesses& followed_;
  bool are_wanted_;
  std::optional<Moment> present_;  // once for each take(), since the clock may be slow to read
  BuildIds build_ids_;
  // A file that had not changed since one mapping has not changed since a later one either. These
  // are the first mappings that got a build id since the last take().
  std::map<FileKey, ProcessEvent> identified_;
  NameProbes probes_;
  ThreadStacks stacks_{probes_};
  JitSymbols jits_;
  KernelAddresses kernel_addresses_;
  Cadence kernel_refreshes_{2 * ns_per_second};
  std::optional<Kallsyms> kallsyms_;  // only for want of the probes
};

}  // namespace addrtop
