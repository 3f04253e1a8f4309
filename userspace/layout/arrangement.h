#pragma once

#include <span>

#include "layout/record.h"

// Other orders of a record's fields, laid out as a compiler would, and their source code.
namespace addrtop::layout {

// Fields go by their indexes in the original record.
using FieldList = std::vector<std::size_t>;

struct Arrangement {
  Record record;
  FieldList origins;  // for each of its fields
};

// Whether the rules that arrange() follows give the record its true offsets and size.
bool follows_usual_rules(const Record& record);

// A record with only these fields, in this order.
Arrangement arrange(const Record& record, const FieldList& order);

// Puts each of `tiers` before the next, and all other fields last, with as few holes as it can.
// Bases, a flexible array, and in C a first member that is a struct keep their places, and a run of
// bit fields stays together.
FieldList order_by_tiers(const Record& record, std::span<const FieldList> tiers);

// How many of the first fields cannot move.
std::size_t count_leading_fields(const Record& record);

// A member's declaration with an alignment, in C or C++.
std::string aligned(std::string_view declaration, u64 alignment, Language language);

// The same record with each of `fields` at a multiple of `bytes`.
Arrangement pad_before(const Record& record, const FieldList& fields, u64 bytes);

// The record's definition with only its data members, a line each.
std::vector<std::string> source_of(const Record& record);

}  // namespace addrtop::layout
