#include "system/pages.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/kernel-page-flags.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <charconv>

#include "model/clock.h"
#include "model/text.h"
#include "model/units.h"
#include "system/system_files.h"

namespace addrtop {
namespace {

// PAGEMAP_SCAN came with Linux 6.7, so the system's headers may lack it.
struct PagemapScan {
  u64 size = sizeof(PagemapScan);
  u64 flags = 0;
  u64 start = 0;
  u64 end = 0;
  u64 walk_end = 0;
  u64 results = 0;
  u64 result_count = 1;
  u64 most_pages = 0;
  std::array<u64, 3> conditions{};
  u64 wanted_categories = 0;
};
struct ScannedRange {
  u64 start;
  u64 end;
  u64 categories;
};
constexpr unsigned long pagemap_scan_request = _IOWR('f', 16, PagemapScan);
constexpr u64 scanned_present = 1 << 3;
constexpr u64 scanned_huge = 1 << 6;

constexpr u64 entry_is_present = u64{1} << 63;
constexpr u64 entry_frame = (u64{1} << 55) - 1;

// Reading smaps walks all of a process's pages, and holds up its calls of mmap meanwhile.
constexpr u64 most_resident_for_smaps = u64{2} << 30;
constexpr u64 rest_after_smaps = 500;  // times as long as the reading took
constexpr std::size_t most_listings = 256;

// From a value such as "4096 kB".
u64 bytes_of_kilobytes(std::string_view value) {
  return parse_integer(value.substr(0, value.find(' '))).value_or(0) * 1024;
}

// 0 if the word cannot be read.
u64 word_of_table(int file, u64 index) {
  u64 word = 0;
  const auto offset = static_cast<off_t>(index * sizeof word);
  return ::pread(file, &word, sizeof word, offset) == sizeof word ? word : 0;
}

}  // namespace

int find_nodes(u32 pid, std::span<const u64> addresses, std::span<int> nodes) {
  std::ranges::fill(nodes, -1);
  // Without destinations this only asks.
  const long result =
      ::syscall(SYS_move_pages, pid, addresses.size(), addresses.data(), nullptr, nodes.data(), 0);
  return result == 0 ? 0 : errno;
}

std::optional<MemoryStatus> memory_status(u32 pid) {
  const std::string status = read_text_file(fmt::format("/proc/{}/status", pid)).value_or("");
  const std::string resident = value_of_key(status, "VmRSS");
  if (resident.empty()) return {};
  const u64 in_hugetlb = bytes_of_kilobytes(value_of_key(status, "HugetlbPages"));
  return MemoryStatus{bytes_of_kilobytes(resident) + in_hugetlb, in_hugetlb,
                      value_of_key(status, "THP_enabled") == "0"};
}

u32 PageSizeReader::own_page_shift() {
  return static_cast<u32>(std::countr_zero(static_cast<u64>(::sysconf(_SC_PAGESIZE))));
}

void PageSizeReader::read(u32 pid, std::span<const u64> addresses, std::span<u8> shifts) {
  std::ranges::fill(shifts, 0);
  // The file is that of one address space, so a descriptor would be of no use after an exec.
  const rings::UniqueFd pagemap(
      ::open(fmt::format("/proc/{}/pagemap", pid).c_str(), O_RDONLY | O_CLOEXEC));
  if (!pagemap) return;
  std::optional<bool> has_hugetlb;
  for (std::size_t i = 0; i < addresses.size(); ++i) {
    Answer answer = can_scan_ ? scan(pagemap.get(), addresses[i]) : Answer::untold;
    if (!can_scan_) answer = look_at_frames(pagemap.get(), addresses[i]);
    if (answer == Answer::huge) {
      // The pages of hugetlbfs have several sizes.
      if (!has_hugetlb) has_hugetlb = memory_status(pid).value_or(MemoryStatus{}).in_hugetlb != 0;
      if (*has_hugetlb) answer = Answer::untold;
    }
    if (answer == Answer::small) shifts[i] = static_cast<u8>(page_shift_);
    if (answer == Answer::huge) shifts[i] = static_cast<u8>(region_shift_);
    if (answer == Answer::untold) shifts[i] = listed_shift(pid, addresses[i]);
  }
}

PageSizeReader::Answer PageSizeReader::scan(int pagemap, u64 address) {
  ScannedRange found{};
  const u64 page = address >> page_shift_ << page_shift_;
  PagemapScan question{.start = page,
                       .end = page + (u64{1} << page_shift_),
                       .results = reinterpret_cast<std::uintptr_t>(&found),
                       .wanted_categories = scanned_present | scanned_huge};
  const int count = ::ioctl(pagemap, pagemap_scan_request, &question);
  if (count < 0 && errno == ENOTTY) can_scan_ = false;
  if (count != 1 || (found.categories & scanned_present) == 0) return Answer::absent;
  return (found.categories & scanned_huge) != 0 ? Answer::huge : Answer::small;
}

// A huge page is an aligned run of frames. Only CAP_SYS_ADMIN sees their numbers.
PageSizeReader::Answer PageSizeReader::look_at_frames(int pagemap, u64 address) {
  const u64 page = address >> page_shift_;
  const u64 entry = word_of_table(pagemap, page);
  if ((entry & entry_is_present) == 0) return Answer::absent;
  const u64 frame = entry & entry_frame;
  if (frame == 0) return Answer::untold;
  const u64 last = (u64{1} << (region_shift_ - page_shift_)) - 1;
  if ((frame & last) != (page & last) ||
      (word_of_table(pagemap, page & ~last) & entry_frame) != (frame & ~last) ||
      (word_of_table(pagemap, page | last) & entry_frame) != (frame | last))
    return Answer::small;
  if (!frame_flags_) frame_flags_.emplace(::open("/proc/kpageflags", O_RDONLY | O_CLOEXEC));
  if (!*frame_flags_) return Answer::untold;
  constexpr u64 of_huge_page = u64{1} << KPF_THP | u64{1} << KPF_HUGE;
  const u64 flags = word_of_table(frame_flags_->get(), frame);
  return (flags & of_huge_page) != 0 ? Answer::huge : Answer::small;
}

std::vector<PageSizeReader::EvenMapping> PageSizeReader::list_mappings(u32 pid) const {
  const std::string smaps = read_text_file(fmt::format("/proc/{}/smaps", pid)).value_or("");
  std::vector<EvenMapping> mappings;
  EvenMapping mapping;
  u64 resident = 0;
  u64 in_huge_pages = 0;
  for (const std::string_view line : split_lines(smaps)) {
    const std::string_view key = line.substr(0, line.find(' '));
    const u64 bytes = bytes_of_kilobytes(trim(line.substr(key.size())));
    if (const std::size_t dash = key.find('-'); dash != std::string_view::npos) {
      mapping = {};
      resident = in_huge_pages = 0;
      std::from_chars(key.begin(), key.begin() + dash, mapping.start, 16);
      std::from_chars(key.begin() + dash + 1, key.end(), mapping.end, 16);
    }
    if (key == "KernelPageSize:") mapping.shift = static_cast<u8>(std::countr_zero(bytes));
    if (key == "Rss:") resident = bytes;
    if (key == "AnonHugePages:" || key.ends_with("PmdMapped:")) in_huge_pages += bytes;
    if (key == "THPeligible:") mapping.may_change = bytes != 0;
    if (key != "VmFlags:" || (in_huge_pages != 0 && in_huge_pages != resident)) continue;
    if (in_huge_pages != 0) mapping.shift = static_cast<u8>(region_shift_);
    if (resident != 0 || !mapping.may_change) mappings.push_back(mapping);
  }
  return mappings;
}

u8 PageSizeReader::listed_shift(u32 pid, u64 address) {
  const u64 time = now();
  const auto is_fresh = [time](const Listing& listing) {
    return listing.time + ns_per_second > time;
  };
  auto listing = listings_.find(pid);
  if (time >= next_listing_ && (listing == listings_.end() || !is_fresh(listing->second))) {
    const MemoryStatus status = memory_status(pid).value_or(MemoryStatus{});
    const u64 start = now(CLOCK_THREAD_CPUTIME_ID);
    Listing listed{time};
    if (status.resident - status.in_hugetlb <= most_resident_for_smaps)
      listed.mappings = list_mappings(pid);
    next_listing_ = time + rest_after_smaps * (now(CLOCK_THREAD_CPUTIME_ID) - start);
    if (listings_.size() >= most_listings) listings_.clear();
    listing = listings_.insert_or_assign(pid, std::move(listed)).first;
  }
  if (listing == listings_.end()) return 0;
  const std::vector<EvenMapping>& mappings = listing->second.mappings;
  const auto mapping = std::ranges::upper_bound(mappings, address, {}, &EvenMapping::end);
  const bool is_known = mapping != mappings.end() && mapping->start <= address &&
                        (!mapping->may_change || is_fresh(listing->second));
  return is_known ? mapping->shift : 0;
}

}  // namespace addrtop
