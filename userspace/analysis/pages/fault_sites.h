#pragma once

#include "analysis/key_index.h"
#include "analysis/tally.h"
#include "model/process_table.h"

namespace addrtop {

// Finds, among a timer's samples in the kernel, those that handle page faults. The kernel's
// allocator also serves system calls, so samples are judged together with all the others that
// entered the kernel from the same instruction.
class FaultSites {
 public:
  // An instruction of a program that causes page faults, with the time that they take.
  struct Site {
    u32 group = 0;
    std::string_view function{};
    std::string_view thread{};  // the name of the first that was seen there
    Tally tally{};
  };

  // `table` must be kept at the time of each sample.
  explicit FaultSites(const ProcessTable& table) : table_(table) {}

  static bool can_take(const Sample& sample) {
    return has(sample, AT_IN_KERNEL) && !extra_block(sample, AT_EXTRA_USER_CHAIN).empty();
  }
  // Each of the caller's groups has sites of its own.
  void add(u32 group, const Sample& sample);

  void forget_sites() {
    index_ = KeyIndex(2);
    entries_.clear();
  }

  // Whether any kernel function had a name, without which nothing can be told.
  [[nodiscard]] bool can_tell() const { return can_tell_; }
  [[nodiscard]] std::vector<Site> sites() const;

 private:
  enum class Work : u8 { unjudged, other, fault, copy_on_write, system_call };
  struct Entry {
    Site site;
    Tally in_fault_handlers{};
    u64 copying_samples = 0;
    u64 system_call_samples = 0;
  };

  static Work work_of(std::string_view kernel_function);

  const ProcessTable& table_;
  bool can_tell_ = false;
  std::vector<Work> works_;  // by the id of a function's name
  KeyIndex index_{2};        // group and the instruction
  std::vector<Entry> entries_;
};

}  // namespace addrtop
