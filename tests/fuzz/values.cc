// The values of flags, config keys and sysfs files.
#include <algorithm>

#include "agent/http_server.h"
#include "fuzz/target.h"

namespace fuzz {
namespace {

using namespace addrtop;

void run_values(std::string_view text) {
  if (const auto number = parse_integer(text))
    require(parse_integer(std::to_string(*number)) == number, "a number reads back the same");
  if (const auto ns = parse_time(text)) {
    require(parse_time(std::to_string(*ns) + "ns") == ns, "a time reads back the same");
    require(is_plain_text(format_time(*ns)), "a time can be shown");
  }
  if (const auto bytes = parse_size(text)) {
    require(parse_size(std::to_string(*bytes)) == bytes, "a size reads back the same");
    require(is_plain_text(format_size(*bytes)), "a size can be shown");
  }
  if (const auto share = parse_percentage(text))
    require(*share > 0 && *share <= 1, "a percentage is a share");
  if (const auto cpus = parse_cpu_list(text)) {
    require(
        !cpus->empty() && std::ranges::adjacent_find(*cpus, std::greater_equal()) == cpus->end(),
        "the CPUs of a list rise");
  }
  parse_rate(text);
  parse_latency(text);
  khz_in_model_name(text);
  agent::parse_endpoint(text);
  is_accepted([&] { parse_keys(text); });
  is_accepted([&] { parse_columns(text); });
}

Seeds value_seeds() {
  return {"0x1f", "1_000", "1.5 ms",   "10µs",   "64 KiB",           "1.5kHz",
          "0,5%", "0,2-5", "[::1]:80", "a b,ip", " Page, pid ,page", "Xeon E5 @ 2.60GHz"};
}

}  // namespace

Target values_target() { return {run_values, value_seeds, 128, 5000}; }

}  // namespace fuzz
