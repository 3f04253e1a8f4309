#include "symbols/perf_map.h"

#include "fuzz/target.h"

namespace fuzz {
namespace {

using namespace addrtop;

// Without those that only end a name.
std::vector<std::tuple<u64, u64, std::string>> symbols_in(const std::vector<ProcessEvent>& events) {
  std::vector<std::tuple<u64, u64, std::string>> symbols;
  for (const ProcessEvent& event : events) {
    require(event.start + event.length > event.start, "a symbol has a size, and does not wrap");
    require(event.name.find_first_of("\r\n") == std::string::npos, "a name is within one line");
    if (!event.name.empty()) symbols.emplace_back(event.start, event.length, event.name);
  }
  return symbols;
}

// The first byte says how much the JIT has written at the first reading.
void run_perf_map(std::string_view input) {
  const auto first_size = take<u8>(input);
  const rings::UniqueFd whole = memory_file(input);
  std::vector<ProcessEvent> at_once;
  PerfMapReader(100, 1).read(whole, 20, true, at_once);

  std::vector<ProcessEvent> in_parts;
  PerfMapReader reader(100, 1);
  reader.read(memory_file(input.substr(0, first_size)), 10, false, in_parts);
  reader.read(whole, 20, true, in_parts);
  require(symbols_in(in_parts) == symbols_in(at_once), "a map reads the same while it grows");
}

Seeds perf_map_seeds() {
  return {
      "\x14"
      "7f00 20 first\n0x7f10\t0x40 LazyCompile:*f a.js:1\r\n7f00 20 first\nffff 1 last",
      "\x01\ufeff10 10 a\n30 10 b\n0 ffffffffffffffff all\n"};
}

}  // namespace

Target perf_map_target() { return {run_perf_map, perf_map_seeds, 1024, 5000}; }

}  // namespace fuzz
