#include "model/units.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <set>

#include "model/text.h"

namespace addrtop {
namespace {

struct Unit {
  std::string_view suffix;
  u64 factor;
};

constexpr auto time_units = std::to_array<Unit>({{"ns", 1},
                                                 {"us", 1'000},
                                                 {"\u00b5s", 1'000},
                                                 {"\u03bcs", 1'000},
                                                 {"ms", 1'000'000},
                                                 {"s", ns_per_second},
                                                 {"sec", ns_per_second},
                                                 {"m", 60 * ns_per_second},
                                                 {"min", 60 * ns_per_second},
                                                 {"h", 3600 * ns_per_second},
                                                 {"d", 86'400 * ns_per_second}});

constexpr u32 max_cpu = 0xffff;

// Whole numbers throughout: a double cannot hold a timestamp in ns.
std::optional<u64> scale(std::string_view number, u64 factor) {
  const std::size_t point = number.find('.');
  if (number.empty() || number == ".") return {};
  const auto whole = point == 0 ? 0 : parse_integer(number.substr(0, point));
  u64 result = 0;
  if (!whole || __builtin_mul_overflow(*whole, factor, &result)) return {};
  if (point == std::string_view::npos) return result;

  u64 fraction = 0;
  const std::string_view digits = number.substr(point + 1);
  for (auto digit = digits.rbegin(); digit != digits.rend(); ++digit) {
    if (*digit < '0' || *digit > '9') return {};
    fraction = (fraction + static_cast<u64>(*digit - '0') * factor) / 10;
  }
  if (__builtin_add_overflow(result, fraction, &result)) return {};
  return result;
}

std::pair<std::string_view, std::string> split_suffix(std::string_view text) {
  text = trim(text);
  const std::size_t end = std::min(text.find_first_not_of("0123456789._"), text.size());
  return {text.substr(0, end), lower_case(trim(text.substr(end)))};
}

std::string three_digits(double value, std::string_view unit) {
  int decimals = 0;
  if (value < 99.95) decimals = value < 9.995 ? 2 : 1;
  return fmt::format("{:.{}f} {}", value, decimals, unit);
}

}  // namespace

std::optional<u64> parse_integer(std::string_view text) {
  std::string digits = lower_case(trim(text));
  std::erase(digits, '_');
  const bool hex = digits.starts_with("0x");
  const char* end = digits.data() + digits.size();
  u64 value = 0;
  const auto result = std::from_chars(digits.data() + (hex ? 2 : 0), end, value, hex ? 16 : 10);
  if (result.ec != std::errc{} || result.ptr != end) return {};
  return value;
}

std::optional<u64> parse_time(std::string_view text) {
  const auto [number, suffix] = split_suffix(text);
  const auto* unit = std::ranges::find(time_units, suffix, &Unit::suffix);
  if (unit == time_units.end()) return {};
  return scale(number, unit->factor);
}

std::optional<u64> parse_size(std::string_view text) {
  if (const auto bytes = parse_integer(text)) return bytes;
  const auto [number, suffix] = split_suffix(text);
  if (suffix == "b") return parse_integer(number);
  if (suffix.empty()) return {};
  const std::size_t power = std::string_view("kmgt").find(suffix[0]);
  const std::string rest = suffix.substr(1);
  if (power == std::string_view::npos ||
      !(rest.empty() || rest == "b" || rest == "i" || rest == "ib"))
    return {};
  return scale(number, u64{1024} << (10 * power));
}

std::optional<u64> parse_rate(std::string_view text) {
  const auto [number, suffix] = split_suffix(text);
  if (suffix != "hz" && suffix != "khz") return parse_integer(text);
  const auto millihertz = scale(number, suffix == "hz" ? 1'000 : 1'000'000);
  if (!millihertz || *millihertz % 1'000 != 0) return {};
  return *millihertz / 1'000;
}

std::optional<double> parse_percentage(std::string_view text) {
  text = trim(text);
  if (text.ends_with('%')) text.remove_suffix(1);
  std::string number(trim(text));
  std::ranges::replace(number, ',', '.');
  double percent = 0;
  const char* const end = number.data() + number.size();
  const bool is_whole = std::from_chars(number.data(), end, percent).ptr == end;
  return is_whole && percent >= 0.01 && percent <= 100 ? std::optional(percent / 100)
                                                       : std::nullopt;
}

std::optional<std::vector<u32>> parse_cpu_list(std::string_view text) {
  std::set<u32> cpus;
  for (const std::string_view item : split_list(text)) {
    const std::size_t dash = item.find('-');
    const auto first = parse_integer(item.substr(0, dash));
    const auto last = dash == std::string_view::npos ? first : parse_integer(item.substr(dash + 1));
    if (!first || !last || *first > *last || *last > max_cpu) return {};
    for (u64 cpu = *first; cpu <= *last; ++cpu) cpus.insert(static_cast<u32>(cpu));
  }
  if (cpus.empty()) return {};
  return std::vector<u32>(cpus.begin(), cpus.end());
}

u64 khz_in_model_name(std::string_view model) {
  const auto [number, unit] = split_suffix(model.substr(model.rfind('@') + 1));
  return unit == "ghz" ? scale(number, 1'000'000).value_or(0) : 0;
}

std::optional<Latency> parse_latency(std::string_view text) {
  if (const auto ns = parse_time(text)) return Latency{*ns, LatencyUnit::ns};
  const auto [number, suffix] = split_suffix(text);
  const auto cycles = parse_integer(suffix == "cycles" ? number : text);
  if (!cycles) return {};
  return Latency{*cycles, LatencyUnit::cycles};
}

std::string_view name_of(LatencyUnit unit) {
  switch (unit) {
    case LatencyUnit::cycles: return "cycles";
    case LatencyUnit::ns: return "ns";
    default: return {};
  }
}

std::string counted(u64 count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string format_count(u64 count) {
  std::string digits = std::to_string(count);
  for (std::size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, 1, ',');
  return digits;
}

std::string format_time(u64 ns) {
  const auto value = static_cast<double>(ns);
  if (ns < 1'000) return fmt::format("{} ns", ns);
  if (ns < 999'500) return three_digits(value / 1e3, "us");
  if (ns < 999'500'000) return three_digits(value / 1e6, "ms");
  return three_digits(value / 1e9, "s");
}

std::string format_size(u64 bytes) {
  constexpr std::array units{"B", "KiB", "MiB", "GiB", "TiB"};
  std::size_t power = 0;
  while (power + 1 < units.size() && bytes >> (10 * (power + 1)) != 0) ++power;
  const u64 unit = u64{1} << (10 * power);
  if (bytes % unit == 0) return fmt::format("{} {}", bytes / unit, units.at(power));
  return three_digits(static_cast<double>(bytes) / static_cast<double>(unit), units.at(power));
}

std::string format_latency(u64 value, LatencyUnit unit) {
  return unit == LatencyUnit::ns ? format_time(value) : format_count(value);
}

}  // namespace addrtop
