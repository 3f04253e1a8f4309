#pragma once

#include "analysis/report.h"

// The words and sentences that the formats of a report share. None of it is escaped yet.
namespace addrtop {

// A longer name is shortened within a sentence.
constexpr std::size_t name_width_in_prose = 48;

std::string percent(double share);
std::string whole_percent(double share);
// As in "Ranked by time: the first 20 of 312 rows".
std::string ranking_title(const Report& report, std::string_view what, std::size_t shown);
// The name of Spread::unknown is empty.
std::string_view name_of(Spread spread);
std::string_view recovery_name(u32 recovery);

std::string_view untyped_name(std::optional<Untyped> reason);

// The binary and the offset in it, as in "redis-server+0x5a3f1"; empty outside files.
std::string binary_place(const CodePlace& place);
// The best name there is for the code: the source line, the place in the binary, or the ip.
std::string describe_place(const CodePlace& place);

// What timer samples measure, and how many of them have an address.
std::vector<std::string> describe_time(const TimeReport& time);

}  // namespace addrtop
