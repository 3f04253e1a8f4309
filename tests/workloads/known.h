#pragma once

#include <unistd.h>

#include <cstdint>

// What the workload does, for the tests to compare with.
namespace known {

// Nothing else is mapped near here, on x86-64 or on arm64 with 39 address bits.
constexpr std::uint64_t region = std::uint64_t{1} << 37;
constexpr std::uint64_t region_end = region + (std::uint64_t{1} << 36);

inline std::uint64_t page_size() { return static_cast<std::uint64_t>(::sysconf(_SC_PAGESIZE)); }

// The byte that is touched in a page of the region.
inline std::uint64_t address_in(std::uint64_t page) {
  return region + page * page_size() + page % 61 * 8;
}

// How often `pages` faults on a page.
constexpr std::uint64_t faults_on(std::uint64_t page) { return page % 3 + 1; }

// `slow` holds these pages back for `delay_ms`.
constexpr bool is_delayed(std::uint64_t page) { return page % 500 == 123; }
constexpr int delay_ms = 30;

// `kinds` takes one fault of each kind, on these pages.
enum Page : std::uint64_t { first_touch, copied, cached_file, uncached_file, retried };
constexpr std::uint64_t huge_page_offset = std::uint64_t{1} << 30;

// `counter` does this to its variable.
constexpr int counter_writes = 700;
constexpr int counter_reads = 300;

}  // namespace known
