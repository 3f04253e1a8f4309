#include <random>

#include "bpf/ledger.h"
#include "capture/budget/governor.h"
#include "capture/delivery/placement.h"
#include "model/clock.h"
#include "support/catch.h"

using namespace addrtop;

TEST_CASE("a ledger's weights add up to the count, however the slices meet the bursts") {
  std::minstd_rand random(GENERATE(1U, 2U, 3U));
  at_ledger ledger{};
  u64 count = 5000;  // from before the run
  u64 weights = 0;
  u64 heaviest = 0;
  u64 longest_gap = 0;
  const auto see = [&](u64 slice, u64 faults) {
    longest_gap = std::max(longest_gap, count - 5000 - weights);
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
  CHECK(heaviest < longest_gap / 40);
}

TEST_CASE("threads that seldom fault get their totals, however short they live") {
  std::minstd_rand random(1);
  constexpr u64 slices_in_round = 67;
  const u64 life = GENERATE(100U, 500U, 3000U, 30'000U);
  const u64 threads = 3'000'000 / life;
  u64 weights = 0;
  for (u64 thread = 0; thread < threads; ++thread) {
    at_ledger ledger{};
    for (u64 fault = 1; fault <= life; ++fault) {
      if (random() % slices_in_round == 0)
        weights += at_weigh_by_count(&ledger, fault, fault, slices_in_round);
    }
  }
  CHECK(static_cast<double>(weights) == Approx(3e6).epsilon(0.03));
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

TEST_CASE("announcements can fill a budget, and hits cannot") {
  const auto is_filled_by = [](u64 announcements, u64 cost_of_hits) {
    Budget budget;
    Budget::Governor governor(budget);
    u64 busy = 0;
    Budget::Governor::Claim claim{[&busy] { return busy; }};
    governor.join(claim);
    const u64 start = now();
    while (busy < 10 * ns_per_second) {
      busy += ns_per_second;
      governor.update(start + busy, true);
      governor.charge_announcements(announcements);
      governor.charge(cost_of_hits);
    }
    return governor.is_filled();
  };
  CHECK(is_filled_by(30'000, 0));
  CHECK(!is_filled_by(10'000, 0));
  CHECK(!is_filled_by(0, ns_per_second / 10));
}
