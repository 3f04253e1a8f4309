#pragma once

#include <deque>
#include <optional>
#include <string_view>
#include <unordered_map>

#include "model/address_space.h"
#include "model/name_pool.h"
#include "model/namer.h"

namespace addrtop {

// Threads and address spaces as they are after the events applied so far. Apply events in time
// order, between the samples, and the answers are those of each sample's time.
class ProcessTable {
 public:
  explicit ProcessTable(NamePool& names) : names_(names) {}

  void apply(const ProcessEvent& event);
  // Forgets all processes, before the events of another run.
  void clear();
  // Once the pool has doubled and grown by `spare` besides, this takes out the names that neither
  // the table nor its namer holds, and returns true. Ids and texts that others hold are then void.
  bool forget_unused_names(std::size_t spare = 10'000);

  // Without a namer, only mappings and named ranges have names. It must outlive its use here.
  void set_namer(Namer* namer) { namer_ = namer; }

  // The mapping of an address, valid until the next event. The kernel's are under kernel_pid.
  [[nodiscard]] const Mapping* mapping_at(u32 pid, u64 address) const;
  // A process's mappings; none for an unknown process.
  [[nodiscard]] const AddressSpace& mappings(u32 pid) const;
  // A number that changes whenever an answer about mappings may have.
  [[nodiscard]] u64 generation() const { return generation_; }
  // The stack frames at a code address, as Namer::frames() gives them.
  [[nodiscard]] std::span<const Frame> frames(u32 pid, u64 ip) const;
  [[nodiscard]] PlaceInBinary place_in_binary(u32 pid, u64 ip) const {
    return namer_ != nullptr ? namer_->place_in_binary(pid, ip) : PlaceInBinary{};
  }

  // A sample's names, as ids in the pool. name() takes fields of names_data() and names_code().
  [[nodiscard]] std::optional<u32> name(Field field, const Sample& sample) const;
  [[nodiscard]] AccessName access_of(const Sample& sample) const;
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
    u64 start;
    u64 end;
    u32 name;
  };
  struct Process {
    AddressSpace space;
    RangeMap<Range> ranges;
    u64 exec_count = 0;
    u32 threads = 0;
    std::optional<u32> region;
    std::optional<Mapping> replaced_code;  // the last of a file over which memory was mapped
  };
  struct Thread {
    u32 pid = 0;
    std::optional<u32> name;
    std::optional<u32> region;
    std::optional<u64> exit_time;
  };

  void add_mapping(const ProcessEvent& event);
  void share_snapshot();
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
  std::size_t names_in_use_ = 0;
  // The process whose mappings at time 0 are coming in, and how many have come.
  u32 snapshot_pid_ = 0;
  std::size_t snapshot_size_ = 0;
  std::unordered_map<u64, u32> last_snapshots_;  // the pid, by family_of()
};

}  // namespace addrtop
