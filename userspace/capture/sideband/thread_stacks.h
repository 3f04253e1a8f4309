#pragma once

#include <unordered_map>
#include <vector>

#include "capture/bpf/name_probes.h"
#include "model/process_event.h"

namespace addrtop {

// Finds an address in the stack of each thread but the main one, whose stack the kernel names.
class ThreadStacks {
 public:
  explicit ThreadStacks(NameProbes& probes) : probes_(probes) {}

  // Learns of new threads, from their events in time order.
  void follow(const ProcessEvent& event);
  // Adds an event for each stack that has become known. It has the time of the thread's birth.
  void take(std::vector<ProcessEvent>& events);

 private:
  struct Thread {
    u32 pid;
    u64 birth;
    int attempts = 0;
  };

  bool find(u32 tid, const Thread& thread, std::optional<u64> address);

  NameProbes& probes_;
  std::unordered_map<u32, Thread> unknown_;
  std::vector<ProcessEvent> found_;
};

}  // namespace addrtop
