// Reports on recordings of many chunks, which several threads rank.
#include <map>
#include <numeric>
#include <random>

#include "support/addrtop.h"
#include "support/made_up_run.h"

namespace test {
namespace {

TEST_CASE("rows that several threads have summed are exact", "[report][threads]") {
  const ScratchFolder folder;
  // With many lines the threads soon stop. With few, the hottest overflows a counter of its
  // latencies.
  const u64 lines = GENERATE(u64{300}, u64{30'000});
  MadeUpRun made;
  made.info.source = "pebs";
  made.info.latency_unit = addrtop::LatencyUnit::cycles;
  std::mt19937_64 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): each run is the same
  std::map<u64, std::vector<u64>> latencies;
  constexpr u64 samples = 400'000;
  for (u64 index = 0; index < samples; ++index) {
    const u64 line =
        random() % (lines > 1000 ? 8 : 2) == 0 ? 0 : random() % (random() % 8 == 0 ? 20 : lines);
    addrtop::Sample sample{};
    sample.flags = AT_HAS_TIME | AT_HAS_PID | AT_HAS_ADDR | AT_HAS_LATENCY | AT_HAS_PERIOD;
    sample.pid = 100;
    sample.period = 3;
    sample.time = millisecond + index;
    sample.addr = 0x100000 + 64 * line;
    // Latencies below 16 have buckets of their own, so their percentiles are exact.
    sample.latency = line == 0 && random() % 10 != 0 ? 5 : 1 + random() % 15;
    made.samples.add(sample, {});
    latencies[sample.addr].push_back(sample.latency);
  }
  made.save();

  const json result = report({"--by", "line"});
  CHECK(result.at("totals").at("kept") == samples);
  CHECK(result.at("row_count") == latencies.size());
  for (std::size_t rank = 0; rank < 300; ++rank) {
    const json& row = result.at("rows").at(rank);
    std::vector<u64>& known = latencies.at(number(row.at("line").get<std::string>()));
    std::ranges::sort(known);
    CHECK(row.at("samples") == known.size());
    CHECK(row.at("weight") == 3 * known.size());
    CHECK(row.at("latency_sum") == std::accumulate(known.begin(), known.end(), u64{0}));
    CHECK(row.at("latency_p50") == known.at((known.size() + 1) / 2 - 1));
    CHECK(row.at("latency_p99") == known.at((known.size() * 99 + 99) / 100 - 1));
  }
}

}  // namespace
}  // namespace test
