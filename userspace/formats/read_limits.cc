#include "formats/read_limits.h"

#include <fmt/format.h>

#include "model/units.h"

namespace addrtop {

void ReadLimit::refuse() const {
  throw PastLimit(fmt::format("past the limit of {} {}",
                              unit == Unit::bytes ? format_size(most) : format_count(most), what));
}

}  // namespace addrtop
