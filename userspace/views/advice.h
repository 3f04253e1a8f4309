#pragma once

#include "analysis/report.h"
#include "views/json_writer.h"

// What a report proposes to change in the program or in its setup.
namespace addrtop {

enum class AdviceKind { pad, shard, reorder, split, huge_pages, numa, prefault };

struct Advice {
  AdviceKind kind;
  std::string subject;  // a type, a member or an object
  double share = 0;     // what is at stake, of the report's whole; the gain is smaller
  std::string text;     // what to do and why, as sentences that can be read alone; not escaped yet
};

// No advice is given where less is at stake.
constexpr double least_share_for_advice = 0.05;

std::string_view name_of(AdviceKind kind);

// The advice of all topics, with the largest share first.
std::vector<Advice> list_advice(const Report& report);
// As in "61% pad: Move Meter.sent ...".
std::string describe_advice(const Advice& advice);

// Appends the first few under a heading, or nothing.
void append_advice(std::string& out, std::span<const Advice> advice);
void add_advice(JsonWriter& json, std::span<const Advice> advice, std::string_view key = "advice");

}  // namespace addrtop
