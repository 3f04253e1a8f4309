#pragma once

#include <optional>
#include <set>
#include <unordered_map>
#include <vector>

#include "model/clock.h"
#include "model/process_event.h"

namespace addrtop {

// The processes of a live target, kept up to date from events in time order.
class FollowedProcesses {
 public:
  // Follows a process, and returns whether it is new.
  bool add(u32 pid) { return processes_.try_emplace(pid).second; }

  [[nodiscard]] bool contains(u32 pid) const { return processes_.contains(pid); }

  // A process's parent; nothing if its birth was not seen.
  [[nodiscard]] std::optional<u32> parent_of(u32 pid) const;

  // Returns whether the event is about a followed process. A mapping that starts the heap gets that
  // name.
  bool accept(ProcessEvent& event);

  // Keeps the list of threads. Call it for every event that is passed on.
  void note_thread(const ProcessEvent& event);
  // Forgets the processes that are gone. A thread whose exit we missed gets one in `events`, since
  // others would remember it for ever.
  void sweep(u64 time, std::vector<ProcessEvent>& events);

  [[nodiscard]] std::vector<u32> threads() const;
  [[nodiscard]] const std::set<std::string>& set_id_programs() const { return set_id_programs_; }

 private:
  struct Process {
    std::optional<std::string> loading;  // a program, from its exec to its first mapping
    std::optional<u64> heap_start;
    std::optional<u32> parent;
    bool was_gone = false;  // at the last sweep
  };

  struct Thread {
    u32 pid;
    bool was_gone;
  };

  std::unordered_map<u32, Process> processes_;
  std::set<std::string> set_id_programs_;
  std::unordered_map<u32, Thread> threads_;
};

}  // namespace addrtop
