#pragma once

#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "model/integers.h"
#include "rings/unique_fd.h"

// What the kernel says of a running process's pages. Nothing here faults a page in.
namespace addrtop {

// Sets the NUMA node behind each address, or a negative number. Returns 0, or the errno with which
// the kernel refused the whole question. A `pid` of 0 is this process.
int find_nodes(u32 pid, std::span<const u64> addresses, std::span<int> nodes);

struct MemoryStatus {
  u64 resident = 0;  // bytes, with `in_hugetlb`
  u64 in_hugetlb = 0;
  bool refuses_huge_pages = false;  // by PR_SET_THP_DISABLE
};

// Nothing for a process that is gone, and for the kernel's threads.
std::optional<MemoryStatus> memory_status(u32 pid);

// Finds the sizes of pages in the cheapest way that the kernel and our rights allow.
class PageSizeReader {
 public:
  // One table of pages covers a region, and so does the huge page that can take its place. So the
  // pages in a region have one size.
  [[nodiscard]] u32 region_shift() const { return region_shift_; }

  // Sets the log2 of the size of the page at each address, or 0.
  void read(u32 pid, std::span<const u64> addresses, std::span<u8> shifts);
  // The process's mappings have changed.
  void forget(u32 pid) { listings_.erase(pid); }
  void forget_all() { listings_.clear(); }

 private:
  enum class Answer { absent, small, huge, untold };
  // A mapping whose pages all had one size.
  struct EvenMapping {
    u64 start = 0;
    u64 end = 0;
    u8 shift = 0;
    bool may_change = false;
  };
  struct Listing {
    u64 time = 0;
    std::vector<EvenMapping> mappings{};
  };

  static u32 own_page_shift();

  Answer scan(int pagemap, u64 address);
  Answer look_at_frames(int pagemap, u64 address);
  [[nodiscard]] std::vector<EvenMapping> list_mappings(u32 pid) const;
  u8 listed_shift(u32 pid, u64 address);

  u32 page_shift_ = own_page_shift();
  u32 region_shift_ = 2 * page_shift_ - 3;
  bool can_scan_ = true;
  std::optional<rings::UniqueFd> frame_flags_;  // opened on first use
  std::unordered_map<u32, Listing> listings_;
  u64 next_listing_ = 0;
};

}  // namespace addrtop
