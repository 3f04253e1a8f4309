#include "capture/budget/fault_settler.h"

#include <map>
#include <numeric>

#include "support/catch.h"

using namespace addrtop;

namespace {

constexpr u64 one_ms = 1'000'000;
constexpr u32 old_pid = 7;
constexpr u32 young_pid = 8;
constexpr u32 dropped_pid = 99;  // a filter keeps nothing of it

// A settler on a made-up host, whose faults are thinned in rounds of 100 ms.
struct SettlerBench final : Sink {
  explicit SettlerBench(bool filters = false, const std::vector<u32>& pids = {old_pid},
                        bool counts_total = false)
      : has_filter(filters), has_total(counts_total) {
    for (const u32 pid : pids) counts[pid] = {.faults = 5000};
    settler.start(pids);
  }

  void on_samples(SampleBatch batch) override {
    for (const Sample* sample : batch) {
      CHECK(sample->time > settled);
      periods[sample->pid].push_back(sample->period);
      if (!has(*sample, AT_HAS_LATENCY)) blank_weight += sample->period;
    }
  }
  void on_checkpoint(const Checkpoint& checkpoint) override {
    CHECK(checkpoint.settled_time >= std::exchange(settled, checkpoint.settled_time));
    CHECK(checkpoint.totals.kept ==
          periods[0].size() + periods[old_pid].size() + periods[young_pid].size());
  }

  void on_end(const Outcome& outcome) override { warnings = outcome.warnings; }

  void see(u32 pid, std::size_t count, u64 period, u64 latency = 1000) {
    Sample sample{};
    sample.flags = AT_HAS_LATENCY;
    sample.pid = sample.tid = pid;
    sample.period = period;
    sample.latency = latency;
    for (; count != 0; --count, ++totals.kept) {
      sample.time = ++time;
      settler.on_samples(std::array{&std::as_const(sample)});
    }
  }
  void pass(u64 length) {
    for (const u64 end = time + length; time < end;) {
      time += 50 * one_ms;
      settler.on_checkpoint({totals, time});
    }
  }
  void end() {
    ++time;
    settler.stop();
    settler.on_end({});
  }
  u64 weight_of(u32 pid) {
    return std::accumulate(periods[pid].begin(), periods[pid].end(), u64{0});
  }

  void tell_ending(u32 pid, u64 faults, u64 filtered = 0) {
    endings.push_back({.id = pid,
                       .step = AT_MEMBER_LEFT,
                       .cpu_ns = 0,
                       .birth = time,
                       .faults = faults,
                       .filtered_faults = filtered,
                       .comm = {}});
  }
  FaultAccounts::Source source() {
    FaultAccounts::Source made{
        .count_of =
            [this](u32 id) {
              return counts.contains(id) ? std::optional(counts[id]) : std::nullopt;
            },
        .exists = [this](u32 id) { return counts.contains(id); },
        .has_filtered = [this] { return has_filter; },
        .may_keep = [](const Members::Ending& ending) { return ending.id != dropped_pid; }};
    if (has_total) {
      made.total = [this] { return total; };
    } else {
      made.take_endings = [this](bool /*waits*/) { return std::exchange(endings, {}); };
    }
    return made;
  }

  bool has_filter;
  bool has_total;
  u64 total = 0;
  u64 time = 100 * ns_per_second;
  std::map<u32, FaultCount> counts;
  std::optional<Thinning> thinning = Thinning{time, 100 * one_ms};
  std::vector<Members::Ending> endings;
  Totals totals;
  u64 settled = 0;
  std::map<u32, std::vector<u64>> periods;
  u64 blank_weight = 0;
  std::vector<std::string> warnings;
  Budget budget;
  FaultSettler settler{budget,
                       {.source = source(),
                        .thinning = [this] { return thinning; },
                        .clock = [this] { return time; },
                        .has_latencies = true,
                        .has_filter = has_filter},
                       *this};
};

}  // namespace

TEST_CASE("the faults after the last slice go on its samples evenly, and not on a rare one") {
  SettlerBench bench;
  bench.budget.is_watched = false;
  bench.see(old_pid, 50, 99);
  bench.see(old_pid, 1, 1, 40 * one_ms);
  bench.see(old_pid, 50, 1);
  bench.counts[old_pid].faults += 8001;
  bench.pass(200 * one_ms);
  CHECK(bench.periods[old_pid] == std::vector<u64>{1});
  GENERATE(false, true) ? bench.end() : bench.pass(ns_per_second);
  std::vector<u64> expected(101, 80);
  expected[0] = 1;
  CHECK(bench.periods[old_pid] == expected);
  CHECK(bench.warnings.empty());
}

TEST_CASE("for a watcher only the latest samples wait long, and a slow fault ends the wait") {
  SettlerBench bench;
  bench.budget.longest_hold = longest_useful_hold;
  for (int slice = 0; slice < 2; ++slice) {
    bench.see(old_pid, 100, 10);
    bench.counts[old_pid].faults += 1000;
    bench.pass(200 * one_ms);
  }
  bench.pass(2 * ns_per_second);
  CHECK(bench.weight_of(old_pid) == 1000);
  bench.counts[old_pid].faults += 7001;
  bench.see(old_pid, 1, 1, 40 * one_ms);
  bench.pass(50 * one_ms);
  CHECK(bench.weight_of(old_pid) == 9001);
}

TEST_CASE("faults that no slice met still count at the end, and that is said") {
  SettlerBench bench;
  bench.pass(ns_per_second);
  bench.counts[old_pid].faults += 7000;
  bench.end();
  CHECK(bench.periods[old_pid] == std::vector<u64>{7000});
  REQUIRE(bench.warnings.size() == 1);
  CHECK(bench.warnings[0].starts_with("no slice met 7,000 page faults, so they count"));
}

TEST_CASE("faults that no slice met count within seconds, and only once") {
  SettlerBench bench(false, {old_pid, young_pid});
  bench.counts[old_pid].faults += 7000;
  bench.pass(9 * ns_per_second);
  CHECK(bench.periods[old_pid] == std::vector<u64>{7000});
  // The thread's ledger pays for all since it was last seen.
  bench.see(old_pid, 10, 750);
  bench.counts[old_pid].faults += 500;
  bench.pass(20 * ns_per_second);
  CHECK(bench.weight_of(old_pid) == 7500);
  CHECK(bench.blank_weight == 7000);
}

TEST_CASE("faults that another process's weights stand for get no blank sample") {
  SettlerBench bench(false, {old_pid, young_pid});
  bench.see(young_pid, 1, 2000);
  bench.counts[old_pid].faults += 1000;
  bench.counts[young_pid].faults += 1000;
  bench.pass(20 * ns_per_second);
  bench.end();
  CHECK(bench.weight_of(old_pid) + bench.weight_of(young_pid) == 2000);
}

TEST_CASE("the samples of short-lived processes share the last counts of all of them") {
  SettlerBench bench;
  const bool has_samples = GENERATE(false, true);
  if (has_samples) bench.see(young_pid, 10, 5000);
  bench.tell_ending(young_pid, 3000);
  bench.tell_ending(young_pid + 1, 3000);
  bench.tell_ending(young_pid + 2, 1000);
  GENERATE(false, true) ? bench.end() : bench.pass(9 * ns_per_second);
  CHECK(bench.weight_of(young_pid) == (has_samples ? 7000 : 0));
  CHECK(bench.blank_weight == (has_samples ? 0 : 7000));
}

TEST_CASE("a process that is reaped long after the pauses has its faults counted") {
  SettlerBench bench;
  const bool has_met_pause = GENERATE(true, false);
  const u64 birth_in_pauses = bench.time;
  bench.pass(ns_per_second);
  bench.thinning.reset();
  bench.pass(5 * ns_per_second);
  bench.tell_ending(young_pid, 3000);
  if (has_met_pause) bench.endings[0].birth = birth_in_pauses;
  bench.pass(9 * ns_per_second);
  // The faults of one that was watched throughout, and have no sample, were mapped ahead.
  CHECK(bench.blank_weight == (has_met_pause ? 3000 : 0));
}

TEST_CASE("the samples of a process do not pay for the next one with its pid") {
  SettlerBench bench;
  const auto thinning = std::exchange(bench.thinning, {});
  bench.see(young_pid, 500, 1);
  bench.tell_ending(young_pid, 500);
  bench.pass(100 * one_ms);
  bench.thinning = thinning;
  bench.tell_ending(young_pid, 300);
  bench.pass(100 * one_ms);
  bench.end();
  CHECK(bench.weight_of(young_pid) + bench.weight_of(0) == 800);
}

TEST_CASE("with a filter, short-lived processes share only the faults that it could keep") {
  SettlerBench bench(true);
  bench.see(young_pid, 10, 500);
  bench.tell_ending(young_pid, 3000, 5000);
  bench.tell_ending(young_pid + 1, 3000);
  bench.tell_ending(dropped_pid, 900'000);
  bench.end();
  CHECK(bench.weight_of(young_pid) == 3000);
}

TEST_CASE("the last count of a process from before the run is not the run's") {
  SettlerBench bench;
  bench.tell_ending(young_pid, 900'000);
  bench.endings[0].birth = 1;
  bench.end();
  CHECK(bench.blank_weight == 0);
}

TEST_CASE("without last counts, the ended processes share what the living leave of the total") {
  SettlerBench bench(false, {old_pid}, true);
  const bool has_samples = GENERATE(false, true);
  bench.see(old_pid, 100, 10);
  bench.counts[old_pid].faults += 20'000;
  if (has_samples) bench.see(young_pid, 10, 5000);
  bench.settler.on_process_event(
      {.kind = ProcessEvent::Kind::exit, .time = bench.time, .pid = young_pid});
  bench.total = 27'000;
  if (GENERATE(false, true)) bench.pass(13 * ns_per_second);
  bench.end();
  CHECK(bench.weight_of(old_pid) == 20'000);
  CHECK(bench.weight_of(young_pid) == (has_samples ? 7000 : 0));
  CHECK(bench.blank_weight == (has_samples ? 0 : 7000));
}

TEST_CASE("a process's last count replaces the guess at its last moments") {
  SettlerBench bench;
  bench.see(old_pid, 100, 10);
  bench.counts[old_pid].faults += 10'000;
  bench.pass(100 * one_ms);
  bench.counts.erase(old_pid);
  bench.tell_ending(old_pid, 5000 + 42'000);
  bench.pass(50 * one_ms);
  bench.time -= ns_per_second / 100;
  bench.settled = 0;
  bench.see(old_pid, 50, 10);
  bench.time += ns_per_second / 100;
  bench.pass(2 * ns_per_second);
  bench.end();
  CHECK(bench.weight_of(old_pid) == 42'000);
}

TEST_CASE("no blank sample gets past a filter") {
  SettlerBench bench(true);
  bench.counts[old_pid].faults += 7000;
  bench.pass(9 * ns_per_second);
  bench.end();
  CHECK(bench.weight_of(old_pid) == 0);
}

TEST_CASE("faults that were settled are not counted again when a ledger pays for them") {
  SettlerBench bench;
  bench.see(old_pid, 100, 10);
  bench.counts[old_pid].faults += 9000;
  bench.pass(2 * ns_per_second);
  CHECK(bench.weight_of(old_pid) == 9000);
  if (GENERATE(false, true)) bench.thinning.reset();
  bench.see(old_pid, 100, 85);
  bench.counts[old_pid].faults += 500;
  bench.pass(2 * ns_per_second);
  CHECK(bench.weight_of(old_pid) == 9500);
}

TEST_CASE("kept samples take only their share of what filtered ones stand for") {
  SettlerBench bench(true);
  bench.see(old_pid, 100, 10);
  bench.counts[old_pid].filtered += 3000;
  bench.counts[old_pid].faults += 8000;
  bench.end();
  CHECK(bench.weight_of(old_pid) == 2000);
}

TEST_CASE("a process that lives for less than two rounds keeps its weights by time") {
  SettlerBench bench;
  bench.counts[young_pid] = {.faults = 3000, .birth = bench.time};
  bench.see(young_pid, 100, 200);
  const bool lives_on = GENERATE(false, true);
  bench.pass(100 * one_ms);
  if (!lives_on) bench.counts.erase(young_pid);
  bench.pass(2 * ns_per_second);
  CHECK(bench.weight_of(young_pid) == (lives_on ? 3000 : 20'000));
}

TEST_CASE("a process whose count goes away with it is taken to have kept its pace") {
  SettlerBench bench;
  bench.see(old_pid, 100, 10);
  for (int step = 0; step < 4; ++step) {
    bench.counts[old_pid].faults += 10'000;
    bench.pass(50 * one_ms);
  }
  bench.counts.erase(old_pid);
  bench.settler.on_process_event(
      {.kind = ProcessEvent::Kind::exit, .time = bench.time + 25 * one_ms, .pid = old_pid});
  bench.pass(2 * ns_per_second);
  CHECK(bench.weight_of(old_pid) == Approx(45'000).margin(1));
}

TEST_CASE("without pauses nothing waits, and what no event told is written off") {
  SettlerBench bench;
  const auto thinning = std::exchange(bench.thinning, {});
  bench.see(old_pid, 100, 1);
  bench.counts[old_pid].faults += 1'000'000;
  bench.pass(50 * one_ms);
  CHECK(bench.weight_of(old_pid) == 100);
  bench.pass(5 * ns_per_second);

  bench.thinning = thinning;
  bench.see(old_pid, 100, 1);
  bench.counts[old_pid].faults += 700;
  bench.end();
  CHECK(bench.weight_of(old_pid) == 800);
}
