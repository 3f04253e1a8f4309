#pragma once

#include <optional>

#include "layout/arrangement.h"

// Better layouts for a record, judged by the cache lines that its uses touch.
namespace addrtop::layout {

// The bytes of a field that one access may touch.
struct Touch {
  std::size_t field = 0;
  u64 offset = 0;  // within the field
  u64 bytes = 0;

  auto operator<=>(const Touch&) const = default;
};

// What one loop, or one function without a loop, does with an object.
struct Use {
  std::vector<Touch> touches;
  double weight = 0;
};

struct Usage {
  std::vector<Use> uses;  // the heaviest first
  u64 line_size = 64;
};

struct Proposal {
  enum class Kind { reorder, split, pad };

  Kind kind;
  Record record;  // of a split, the hot part
  std::optional<Record> cold_part{};
  std::vector<std::string> moved{};  // the fields that it brings together, or sets apart
  // The mean of the lines that one use of an object touches. For a split, it is that of a walk
  // through neighbouring objects.
  double lines_before = 0;
  double lines_after = 0;
};

// Each gives nothing where the change would gain little.
std::optional<Proposal> propose_order(const Record& record, const Usage& usage);
// A split gains only where the objects follow each other without gaps, as in an array.
std::optional<Proposal> propose_split(const Record& record, const Usage& usage);
// Starts each of `fields` at a multiple of `bytes`; with none, only the objects themselves.
Proposal propose_padding(const Record& record, const Usage& usage, const FieldList& fields,
                         u64 bytes);

}  // namespace addrtop::layout
