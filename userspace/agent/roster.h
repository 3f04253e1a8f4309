#pragma once

#include <deque>
#include <functional>
#include <map>
#include <unordered_map>

#include "symbols/named_processes.h"

namespace addrtop::agent {

// A process table that can run for months, and can tell what it knows as events.
class Roster {
 public:
  using Listener = std::function<void(const ProcessEvent&)>;

  explicit Roster(const RunInfo& info);

  [[nodiscard]] ProcessTable& table() { return named_.table(); }

  // Takes an event after the table has applied it.
  void follow(const ProcessEvent& event);
  // Forgets the threads that ended a while before `time`.
  void reap(u64 time);
  // Forgets the cgroups that two calls in a row find gone.
  void sweep();

  // A number that changes with each fork and exec; 0 for an unknown process.
  [[nodiscard]] u64 life_of(u32 pid) const;
  // A process's parent; 0 if it is unknown.
  [[nodiscard]] u32 parent_of(u32 pid) const;
  // The events that would give an empty table the process as it is now.
  void describe(u32 pid, u64 time, const Listener& listener);
  // Whether the process has a thread that has not exited.
  [[nodiscard]] bool is_running(u32 pid) const;
  // The events that would give the process to a table which has `model` as it is now: a fork of
  // that, and the differences. Mappings that only the model has stay, as unmapped ones do.
  void describe_as_fork(u32 pid, u32 model, u64 time, const Listener& listener);

 private:
  using Kind = ProcessEvent::Kind;

  struct Process {
    u64 life = 0;
    u32 parent = 0;
    std::map<u32, std::optional<u64>> threads{};  // with the times of their exits
    // What the table cannot tell again, by thread or by address.
    std::map<std::pair<Kind, u64>, ProcessEvent> facts{};
  };
  struct Cgroup {
    ProcessEvent event;
    bool seemed_gone = false;
  };
  struct Exit {
    u64 time;
    u32 pid;
    u32 tid;
  };

  std::string name_of_thread(u32 tid);
  void describe_beyond(const AddressSpace& told, u32 pid, u64 time, const Listener& listener);

  NamedProcesses named_;
  std::unordered_map<u32, Process> processes_;
  std::unordered_map<u32, Cgroup> cgroups_;
  std::deque<Exit> exits_;
  u64 lives_ = 0;
};

}  // namespace addrtop::agent
