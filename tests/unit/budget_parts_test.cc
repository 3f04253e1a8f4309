#include <random>

#include "bpf/ledger.h"
#include "capture/delivery/placement.h"
#include "support/catch.h"

using namespace addrtop;

TEST_CASE("a ledger's weights add up to the count, however the slices meet the bursts") {
  std::minstd_rand random(GENERATE(1U, 2U, 3U));
  at_ledger ledger{};
  u64 count = 5000;  // from before the run
  u64 weights = 0;
  u64 heaviest = 0;
  const auto see = [&](u64 slice, u64 faults) {
    for (u64 fault = 0; fault < faults; ++fault) {
      const u64 weight = at_weigh_by_count(&ledger, slice, ++count, 1);
      weights += weight;
      heaviest = std::max(heaviest, weight);
    }
  };
  see(0, 300);
  CHECK(weights == 300);
  for (u64 slice = 1; slice <= 400; ++slice) {
    count += random() % 20'000;
    if (random() % 4 == 0) see(slice, 100 + random() % 400);
  }
  see(401, 1000);
  CHECK(weights == count - 5000);
  // No sample stands for a whole pause.
  CHECK(heaviest < 2000);
}

TEST_CASE("a thread's first slice is weighed by time, for those that were never seen") {
  at_ledger ledger{};
  CHECK(at_weigh_by_count(&ledger, 7, 900, 50) == 50);
  CHECK(at_weigh_by_count(&ledger, 7, 901, 50) == 50);
  CHECK(at_weigh_by_count(&ledger, 8, 902, 50) == 1);
}

TEST_CASE("events stay on tasks only for a few steady threads on a large host") {
  const Habits steady{
      .usable_cpus = 64, .threads = 2, .cpu_ns = 60 * ns_per_second, .switches = 600};
  CHECK(tasks_are_cheaper(steady));
  const auto with = [&steady](auto member, auto value) {
    Habits habits = steady;
    habits.*member = value;
    return habits;
  };
  CHECK(!tasks_are_cheaper(with(&Habits::switches, 3'000'000U)));
  CHECK(!tasks_are_cheaper(with(&Habits::departed_ns, 30 * ns_per_second)));
  CHECK(!tasks_are_cheaper(with(&Habits::cpu_ns, ns_per_second / 10)));
  CHECK(!tasks_are_cheaper(with(&Habits::usable_cpus, 4U)));
  CHECK(!tasks_are_cheaper(with(&Habits::threads, 60U)));
}
