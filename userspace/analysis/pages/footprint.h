#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "model/run.h"

// How much memory a set of accesses spreads over, judged by the repeats among their samples.
namespace addrtop {

// The samples on one cache line, or on one page.
struct AddressCount {
  u64 space = 0;  // tells address spaces apart, as a pid does
  u64 address = 0;
  u64 samples = 0;
  u32 thinning = 0;  // only one in 2^thinning of such pages was counted
};

// The truth lies between `low` and `high` about 19 times in 20.
struct ByteEstimate {
  u64 bytes = 0;
  u64 low = 0;
  u64 high = 0;
};

// Memory that no sample fell on counts only where it takes more than 1% of the accesses.
struct Footprint {
  ByteEstimate pages;
  std::optional<ByteEstimate> lines;  // nothing if only pages were counted
};

struct CountedAs {
  u64 unit = page_key_size;  // a cache line's size, or a page's
  bool is_census = false;    // every access has its sample, so nothing is left to estimate
};

class AccessSpread {
 public:
  // `counts` may be in any order, and may name an address more than once.
  AccessSpread(std::vector<AddressCount> counts, CountedAs counted);

  // Nothing with too few samples. The other functions then mean nothing either.
  [[nodiscard]] const std::optional<Footprint>& footprint() const { return footprint_; }
  // The size of the hottest pages that take `share` of the accesses.
  [[nodiscard]] ByteEstimate memory_for(double share) const;
  // The share of the accesses that the hottest `bytes` take.
  [[nodiscard]] double share_within(u64 bytes) const;

  // Pages that are about equally hot.
  struct Tier {
    double bytes = 0;
    double samples = 0;
  };

 private:
  std::optional<Footprint> footprint_;
  // The hottest first, with the unsampled memory at its estimate, its least and its most.
  std::vector<Tier> tiers_;
  std::vector<Tier> least_tiers_;
  std::vector<Tier> most_tiers_;
};

// The smallest of the host's caches that holds the footprint's lines, as in "L2", or else "RAM".
// Empty if that cannot be told.
std::string_view cache_that_fits(const Footprint& footprint, const HostFacts& host);

}  // namespace addrtop
