#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <unordered_map>

#include "model/namer.h"

namespace addrtop {

// Gives each distinct name a number, so that tables of samples hold no strings.
class NamePool {
 public:
  u32 intern(std::string_view name);
  [[nodiscard]] std::string_view text(u64 id) const { return texts_[id]; }
  [[nodiscard]] std::size_t size() const { return texts_.size(); }

 private:
  std::deque<std::string> texts_;
  std::unordered_map<std::string_view, u32> ids_;
};

// What is left of a mapping after those that came later. Names are ids in the pool.
struct Mapping {
  u64 start = 0;
  u64 end = 0;
  u64 file_offset = 0;  // of `start`
  u64 device = 0;
  u64 inode = 0;
  u32 protection = 0;
  u32 map_flags = 0;
  u32 name = 0;
  std::optional<u32> build_id{};  // raw bytes
};

// Threads and address spaces as they are after the events applied so far. Apply events in time
// order, between the samples, and the answers are those of each sample's time.
class ProcessTable {
 public:
  explicit ProcessTable(NamePool& names) : names_(names) {}

  void apply(const ProcessEvent& event);
  // Forgets all processes, before the events of another run.
  void clear();
  // Leaves only the names that it still uses in the pool, under new ids. For a table that has its
  // pool to itself.
  void forget_unused_names();

  // Without a namer, only mappings and named ranges have names. It must outlive its use here.
  void set_namer(Namer* namer) { namer_ = namer; }

  // The mapping of an address, valid until the next event. The kernel's are under kernel_pid.
  [[nodiscard]] const Mapping* mapping_at(u32 pid, u64 address) const;
  // A process's mappings by their start; none for an unknown process.
  [[nodiscard]] const std::map<u64, Mapping>& mappings(u32 pid) const;
  // A number that changes whenever an answer about mappings may have.
  [[nodiscard]] u64 generation() const { return generation_; }
  // The stack frames at a code address, as Namer::frames() gives them.
  [[nodiscard]] std::span<const Frame> frames(u32 pid, u64 ip) const;

  // A sample's names, as ids in the pool. name() takes fields of names_data() and names_code().
  [[nodiscard]] std::optional<u32> name(Field field, const Sample& sample) const;
  [[nodiscard]] std::optional<u32> range_name(u32 pid, u64 address) const;
  [[nodiscard]] std::optional<u32> thread_name(const Sample& sample) const;
  // The name of the process's first thread, else of the sample's own.
  [[nodiscard]] std::optional<u32> process_name(const Sample& sample) const;
  [[nodiscard]] std::optional<u32> mapping_name(const Sample& sample) const;
  [[nodiscard]] std::optional<u32> region_name(const Sample& sample) const;
  [[nodiscard]] std::optional<u32> cgroup_name(const Sample& sample) const;

  [[nodiscard]] Comm comm(const Sample& sample) const;
  [[nodiscard]] u64 exec_count(const Sample& sample) const;
  [[nodiscard]] const NamePool& names() const { return names_; }

 private:
  struct Range {
    u64 end;
    u32 name;
  };
  using Ranges = std::map<u64, Range>;
  using AddressSpace = std::map<u64, Mapping>;

  struct Process {
    std::shared_ptr<AddressSpace> space;  // shared with forked children until one changes it
    std::shared_ptr<Ranges> ranges;       // shared in the same way as `space`
    u64 exec_count = 0;
    u32 threads = 0;
    std::optional<u32> region;
  };
  struct Thread {
    u32 pid = 0;
    std::optional<u32> name;
    std::optional<u32> region;
    std::optional<u64> exit_time;
  };

  void add_mapping(const ProcessEvent& event);
  void change_ranges(const ProcessEvent& event);
  void change_region(const ProcessEvent& event);
  void add_child(const ProcessEvent& event);
  Thread& living_thread(u32 pid, u32 tid);
  void remove_thread(u32 tid);
  void forget_long_dead(u64 now);

  NamePool& names_;
  Namer* namer_ = nullptr;
  u64 generation_ = 0;
  u32 kernel_name_ = names_.intern("[kernel]");
  std::unordered_map<u32, Process> processes_;
  std::unordered_map<u32, Thread> threads_;
  std::unordered_map<u32, u32> cgroups_;
  std::deque<std::pair<u64, u32>> exits_;  // time and tid
};

}  // namespace addrtop
