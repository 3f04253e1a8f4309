#pragma once

#include <fmt/format.h>

#include "formats/bytes.h"
#include "model/units.h"

// What a file may ask of its reader, far above real use. docs/format.md has the table.
namespace addrtop {

// A file that exceeds a limit. The text continues a sentence that begins "The file is".
class PastLimit : public Malformed {
 public:
  using Malformed::Malformed;
};

struct ReadLimit {
  enum class Unit { items, bytes };

  u64 most;
  const char* what;
  Unit unit = Unit::items;

  void check(u64 value) const {
    if (value > most) refuse();
  }
  // Adds to `sum`, which is within the limit, and stays as it was if this throws.
  void add(u64& sum, u64 more) const {
    if (more > most - sum) refuse();
    sum += more;
  }
  [[noreturn, gnu::noinline]] void refuse() const {
    throw PastLimit(fmt::format("past the limit of {} {}",
                                unit == Unit::bytes ? format_size(most) : format_count(most),
                                what));
  }
};

// This limit is low enough that the totals of many files still add up in 64 bits.
constexpr ReadLimit counted_samples{u64{1} << 55, "samples in a total"};

}  // namespace addrtop
