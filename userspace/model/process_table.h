#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <unordered_map>

#include "model/process_event.h"
#include "model/sample.h"

namespace addrtop {

// Gives each distinct name a number, so that tables of samples hold no strings.
class NamePool {
 public:
  u32 intern(std::string_view name);
  [[nodiscard]] std::string_view text(u64 id) const { return texts_[id]; }

 private:
  std::deque<std::string> texts_;
  std::unordered_map<std::string_view, u32> ids_;
};

// Threads and address spaces as they are after the events applied so far. Apply events in time
// order, between the samples, and the answers are those of each sample's time.
class ProcessTable {
 public:
  explicit ProcessTable(NamePool& names) : names_(names) {}

  void apply(const ProcessEvent& event);
  // Before the events of another run.
  void clear();

  // These three give ids in the pool.
  [[nodiscard]] std::optional<u32> thread_name(const Sample& sample) const;
  [[nodiscard]] std::optional<u32> mapping_name(const Sample& sample) const;
  [[nodiscard]] std::optional<u32> cgroup_name(const Sample& sample) const;

  [[nodiscard]] Comm comm(const Sample& sample) const;
  [[nodiscard]] u64 exec_count(const Sample& sample) const;
  [[nodiscard]] const NamePool& names() const { return names_; }

 private:
  struct Region {
    u64 end;
    u32 name;
  };
  using AddressSpace = std::map<u64, Region>;

  struct Process {
    std::shared_ptr<AddressSpace> space;  // shared with forked children until one changes it
    u64 exec_count = 0;
    u32 threads = 0;
  };
  struct Thread {
    u32 pid = 0;
    std::optional<u32> name;
    std::optional<u64> exit_time;
  };

  void add_mapping(const ProcessEvent& event);
  void add_child(const ProcessEvent& event);
  Thread& living_thread(u32 pid, u32 tid);
  void remove_thread(u32 tid);
  void forget_long_dead(u64 now);

  NamePool& names_;
  u32 kernel_name_ = names_.intern("[kernel]");
  std::unordered_map<u32, Process> processes_;
  std::unordered_map<u32, Thread> threads_;
  std::unordered_map<u32, u32> cgroups_;
  std::deque<std::pair<u64, u32>> exits_;  // time and tid
};

}  // namespace addrtop
