#pragma once

#include <array>
#include <map>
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

// How often the samples fell on the same memory, which is all that an estimate needs of them. It
// holds no address.
class RepeatCounts {
 public:
  // `with[n]` of the sampled units of one size have n samples; `with[0]` is how many there are.
  using UnitCounts = std::array<u32, 5>;
  // Regions of memory that are sampled about equally densely.
  struct Stratum {
    std::vector<UnitCounts> by_size;                // from the largest unit down
    std::map<u64, u32, std::greater<>> pages_with;  // by their number of samples
  };
  using Strata = std::map<std::pair<u32, u64>, Stratum>;  // by thinning and density

  // `counts` are of units of `unit` bytes. They may be in any order, and may name an address more
  // than once, but no space that an earlier call had.
  RepeatCounts& add(std::vector<AddressCount> counts, u64 unit);
  [[nodiscard]] const Strata& strata() const { return strata_; }

 private:
  Strata strata_;
};

class AccessSpread {
 public:
  // The repeats were counted in the unit of `counted`, or in a smaller one.
  AccessSpread(const RepeatCounts& repeats, CountedAs counted);
  AccessSpread(std::vector<AddressCount> counts, CountedAs counted)
      : AccessSpread(RepeatCounts().add(std::move(counts), counted.unit), counted) {}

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
