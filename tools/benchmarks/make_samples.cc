// Writes a perf.data file of made-up samples, always the same ones, to standard output.
#include <array>
#include <cmath>
#include <cstdio>
#include <random>
#include <span>

#include "support/perf_data.h"
#include "support/spe_data.h"

namespace {

using std::uint64_t;

constexpr uint64_t samples_per_round = 8192;
constexpr uint64_t heap = 0x7f00'0000'0000;
constexpr uint64_t code = 0x40'0000;

uint64_t data_source(uint64_t level) {
  return PERF_MEM_S(OP, LOAD) | PERF_MEM_S(LVL, HIT) | level | PERF_MEM_S(SNOOP, NONE) |
         PERF_MEM_S(TLB, HIT) | PERF_MEM_S(TLB, L1);
}

// Skewed, each doubling of the lines gets the same share of the samples.
std::string loads(uint64_t count, uint64_t lines, bool is_skewed) {
  const std::array<std::pair<uint64_t, uint64_t>, 4> levels{{{PERF_MEM_S(LVL, LFB), 30},
                                                             {PERF_MEM_S(LVL, L2), 40},
                                                             {PERF_MEM_S(LVL, L3), 70},
                                                             {PERF_MEM_S(LVL, LOC_RAM), 250}}};
  std::mt19937_64 random(1);
  std::uniform_real_distribution<double> fraction;
  const auto skewed_below = [&](uint64_t limit) {
    return static_cast<uint64_t>(std::pow(static_cast<double>(limit), fraction(random))) - 1;
  };
  test::PerfData data;
  data.comm(1, 100, 100, "server", true).mapping(2, 100, heap, lines * 64, "//anon");
  uint64_t time = 10;
  for (uint64_t i = 1; i <= count; ++i) {
    const uint64_t rank = is_skewed ? skewed_below(lines) : random() % lines;
    const uint64_t line = rank * 2'654'435'761 % lines;  // hot lines are not neighbours
    const auto& [level, least_latency] = levels.at(random() % levels.size());
    const auto thread = static_cast<std::uint32_t>(random() % 8);
    data.sample({.time = time += 500 + random() % 1000,
                 .tid = 100 + thread,
                 .cpu = thread,
                 .ip = code + 7 * skewed_below(500),
                 .addr = heap + line * 64 + random() % 8 * 8,
                 .weight = least_latency + skewed_below(400),
                 .data_src = data_source(level),
                 .period = 10'007});
    if (i % samples_per_round == 0) data.end_round();
  }
  return data.file();
}

std::string spe_records(uint64_t count) {
  const std::vector<test::SpeRecord> records = test::varied_spe_records(count);
  test::SpeFile file;
  file.comm(0, 100, 100, "server");
  for (auto rest = std::span(records); !rest.empty();) {
    const auto chunk = rest.first(std::min<std::size_t>(rest.size(), samples_per_round));
    file.chunk(test::spe_bytes({chunk.begin(), chunk.end()}), test::no_id, 100).end_round();
    rest = rest.subspan(chunk.size());
  }
  return file.file();
}

}  // namespace

int main(int argc, char** argv) {
  const std::string kind = argc > 1 ? argv[1] : "";
  const bool is_known = kind == "spe" || kind == "skewed" || kind == "uniform";
  if (!is_known || argc != (kind == "spe" ? 3 : 4)) {
    std::fputs("usage: make_samples skewed|uniform COUNT LINES\n       make_samples spe COUNT\n",
               stderr);
    return 2;
  }
  const uint64_t count = std::stoull(argv[2]);
  const std::string file =
      kind == "spe" ? spe_records(count) : loads(count, std::stoull(argv[3]), kind == "skewed");
  return std::fwrite(file.data(), 1, file.size(), stdout) == file.size() ? 0 : 1;
}
