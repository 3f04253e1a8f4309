#pragma once

#include "analysis/pages/footprint.h"
#include "types/record_place.h"

namespace addrtop {

// Where in memory one type's sampled objects lie. Of many samples it keeps an even part.
class ObjectPlaces {
 public:
  // `space` tells address spaces apart.
  void add(u64 space, u64 address, const types::RecordPlace& place);

  // Whether objects of `size` bytes follow each other without gaps, as in an array.
  [[nodiscard]] bool are_packed(u64 size) const;
  // Whether most samples fall outside the hottest pages that the host's L2 could hold.
  [[nodiscard]] bool outgrow_cache(const HostFacts& host) const;

 private:
  struct Place {
    u64 space;
    u64 start;  // 0 where an index hides it
    u64 address;
  };

  std::vector<Place> places_;
  u64 seen_ = 0;
  u64 stride_ = 1;
};

}  // namespace addrtop
