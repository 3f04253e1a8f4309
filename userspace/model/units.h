#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/run.h"

// Numbers as people type and read them. Parsers return nothing for text that is not one.
namespace addrtop {

// An integer is decimal, or hex after 0x. Underscores may group the digits.
std::optional<u64> parse_integer(std::string_view text);
// A time has the unit ns, us, ms, s, m, h or d; the result is in ns.
std::optional<u64> parse_time(std::string_view text);
// A size is bytes, or has K, M, G or T, which are powers of 1024 also as KB, Ki or KiB.
std::optional<u64> parse_size(std::string_view text);
// A rate is a whole number of Hz: bare, or with Hz or kHz.
std::optional<u64> parse_rate(std::string_view text);
// A percentage from 0.01 to 100, as a share of 1. The % is optional, and a comma may be the point.
std::optional<double> parse_percentage(std::string_view text);
// A list of CPUs is written as 0,2-5; the result is sorted.
std::optional<std::vector<u32>> parse_cpu_list(std::string_view text);

// The nominal speed in a name such as "Xeon E5-2650 v2 @ 2.60GHz"; 0 if it has none.
u64 khz_in_model_name(std::string_view model);

struct Latency {
  u64 value = 0;
  LatencyUnit unit = LatencyUnit::cycles;
};

// A latency is a time or cycles, which a bare number is too.
std::optional<Latency> parse_latency(std::string_view text);

std::string_view name_of(LatencyUnit unit);
std::string format_count(u64 count);
// As in "1 time" and "2 times".
std::string counted(u64 count, std::string_view noun);
std::string format_time(u64 ns);
std::string format_size(u64 bytes);
// A latency in cycles comes without its unit.
std::string format_latency(u64 value, LatencyUnit unit);

}  // namespace addrtop
