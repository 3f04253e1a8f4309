#pragma once

#include <deque>
#include <memory>
#include <string>
#include <unordered_map>

#include "analysis/heat_map.h"
#include "analysis/sharing_report.h"
#include "top/intervals.h"

namespace addrtop::top {

// A key's value is as value_of() gives it, the hash of a name, or one of these.
enum Blank : u64 {
  merged = ~u64{0} - 3,  // the snapshot had no room to tell more places apart
  in_kernel,             // and so without an address
  no_address,
  unknown,
};

inline bool is_blank(u64 value) { return value >= Blank::merged; }

// The samples of one site at one address, with latencies from one bucket.
struct Entry {
  u64 address = 0;
  u64 field = 0;
  u32 site = 0;
  u32 finding = 0;  // an index plus one, if its line is shared
  Tally tally{};
  // A full snapshot still counts repeats but no new addresses, so `page` stops counting then.
  struct Page {
    u64 space = 0;
    u64 offset = 0;
    u64 samples = 0;
  } page{};
};

struct Finding {
  Verdict verdict;
  std::string sentence;
};

// One interval's samples, named and counted finely enough to be grouped by any key later.
struct Snapshot {
  // A site has a value for each of `site_keys`, then the member if its object is only a mapping,
  // and then the name of its process.
  static constexpr std::size_t further_site_words = 2;
  Fields site_keys;
  std::vector<u64> sites;
  std::vector<Entry> entries;
  std::vector<Finding> findings;
  std::string advice;  // the first, on the samples up to here
  // The names by their hashes. Each snapshot has its own, so that they go when it goes.
  std::unordered_map<u64, std::string> names;
  Tally whole;
  bool has_levels = false;

  [[nodiscard]] std::span<const u64> site_of(const Entry& entry) const {
    const std::size_t words = site_keys.size() + further_site_words;
    return std::span(sites).subspan(entry.site * words, words);
  }
  [[nodiscard]] u64 member_beside_object(const Entry& entry) const {
    return site_of(entry)[site_keys.size()];
  }
  [[nodiscard]] std::size_t bytes() const {
    constexpr std::size_t usual_name = 96;
    return sites.size() * sizeof(u64) + entries.size() * sizeof(Entry) + names.size() * usual_name;
  }
};

// A place in the history. Old ones give up their snapshot, and stay for the heat map.
struct Moment {
  u64 number = 0;
  Interval interval;
  std::shared_ptr<const HeatColumn> heat;
  std::shared_ptr<const Snapshot> snapshot;
};

// The snapshots that a row's trend shows, and the fewer that its share is made of.
constexpr std::size_t trend_snapshots = 12;
constexpr std::size_t fading_snapshots = 8;

}  // namespace addrtop::top
