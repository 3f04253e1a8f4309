#pragma once

#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "capture/sideband/mapping_backlog.h"

namespace addrtop {

// While a task's fate is open, all later samples wait for their names.
constexpr u64 longest_fleeting_life = 100'000'000;
// A task is still sampled while it dies, after its exit was announced.
constexpr u64 time_to_die = 10'000'000;

// Following a short-lived process costs more than many samples, and under a budget most have none.
// This drops the events of those that are born and gone without a sample.
class FleetingProcesses {
 public:
  using Mappings = std::vector<MappingBacklog::Entry>;

  void notice(u32 sampled_pid) { sampled_.insert(sampled_pid); }

  // Takes all that is not yet passed on, in any order, when every sample up to `settled` has been
  // noticed. Returns the time of the first event that must wait.
  u64 thin(std::vector<ProcessEvent>& events, Mappings& mappings, u64 settled);
  // Whether an event is of a process whose fate is still open. No sampled one's is.
  [[nodiscard]] bool must_wait(u32 pid, u64 time) const { return fate_at(pid, time) == Fate::open; }

 private:
  static constexpr std::size_t none = ~std::size_t{0};

  // In rising order of weight: a process is needed as much as any of its children.
  enum class Fate { dropped, open, needed };

  struct Life {
    u32 pid;
    u64 birth;
    std::size_t parent;
    std::size_t earlier;  // with the same pid
    u32 threads = 1;
    u64 death = 0;
    u64 last_exec = 0;
    u64 last_mapping = 0;
    Fate fate = Fate::dropped;
  };

  void list_lives(const std::vector<ProcessEvent>& events);
  [[nodiscard]] std::size_t life_at(u32 pid, u64 time) const;
  [[nodiscard]] Fate fate_at(u32 pid, u64 time) const;
  [[nodiscard]] Fate own_fate(const Life& life, u64 settled) const;

  std::unordered_set<u32> sampled_;
  std::vector<Life> lives_;  // by birth
  std::unordered_map<u32, std::size_t> latest_lives_;
};

}  // namespace addrtop
