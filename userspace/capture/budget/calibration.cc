#include "capture/budget/calibration.h"

#include <linux/hw_breakpoint.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <algorithm>
#include <thread>

#include "model/clock.h"

namespace addrtop {
namespace {

constexpr u64 probe_tick = 250'000;
// For a host that refuses the probes: a virtual machine's interrupt, which is the dearest hit.
constexpr u64 assumed_hit_cost = 10'000;
constexpr u64 least_hit_cost = 100;

// An event that this thread can provoke, and that samples what `event` does.
EventSpec stand_in_for(const EventSpec& event, u64 config, u64 period) {
  EventSpec probe{.name = event.name, .attr = event.attr, .role = event.role};
  perf_event_attr& attr = probe.attr;
  attr.type = PERF_TYPE_SOFTWARE;
  attr.config = config;
  attr.bp_type = 0;
  attr.config1 = attr.config2 = attr.branch_sample_type = 0;
  attr.freq = 0;
  attr.precise_ip = 0;
  attr.exclude_user = 0;
  attr.sample_period = period;
  attr.sample_type &= ~u64{PERF_SAMPLE_BRANCH_STACK | PERF_SAMPLE_READ};
  return probe;
}

class Probes {
 public:
  Probes(std::vector<EventSpec> specs, Delivery& delivery)
      : specs_(std::move(specs)), delivery_(delivery) {
    for (EventSpec& spec : specs_) open_.push_back({open_event(spec, site), &spec, 0, site});
  }

  // The ticks are the longest gaps between readings of the clock. Noise only adds longer ones, so
  // the lower quartile is taken.
  u64 cost_of_tick() {
    constexpr std::size_t ticks = 40;
    std::array<u64, ticks> longest{};
    rehearse([&] {
      switch_to(PERF_EVENT_IOC_ENABLE);
      for (u64 last = now(), spent = 0; spent < ticks * probe_tick;) {
        const u64 time = now();
        const u64 gap = time - std::exchange(last, time);
        spent += std::min(gap, probe_tick);
        if (gap <= longest[0]) continue;
        longest[0] = gap;
        std::ranges::sort(longest);
      }
      switch_to(PERF_EVENT_IOC_DISABLE);
    });
    return longest[ticks / 4];
  }

  // Short rounds with and without the events, in turns. Noise only lengthens a round, so quick
  // ones are compared.
  u64 cost_of_each(u64 hits, const std::function<void()>& provoke) {
    constexpr std::size_t rounds = 12;
    std::array<u64, rounds> with{};
    std::array<u64, rounds> without{};
    const auto time_with = [&](unsigned long request) {
      switch_to(request);
      const u64 start = now(CLOCK_THREAD_CPUTIME_ID);
      provoke();
      return now(CLOCK_THREAD_CPUTIME_ID) - start;
    };
    rehearse([&] {
      for (std::size_t round = 0; round < rounds; ++round) {
        with[round] = time_with(PERF_EVENT_IOC_ENABLE);
        without[round] = time_with(PERF_EVENT_IOC_DISABLE);
      }
    });
    std::ranges::sort(with);
    std::ranges::sort(without);
    return (with[rounds / 4] - std::min(with[rounds / 4], without[rounds / 4])) / hits;
  }

 private:
  static constexpr EventSite site{.task = this_thread};

  void switch_to(unsigned long request) const {
    for (const OpenEvent& event : open_) control_event(event.fd.get(), request);
  }

  void rehearse(const std::function<void()>& work) {
    if (delivery_.rehearse(open_, work)) return;
    // The kernel overwrites a ring that we cannot write to, so these never fill.
    std::vector<rings::SharedMemory> outputs;
    outputs.reserve(open_.size());
    for (const OpenEvent& event : open_) {
      outputs.emplace_back(event.fd.get(), 9 * rings::page_size(),
                           rings::SharedMemory::Access::read_only);
    }
    work();
  }

  std::vector<EventSpec> specs_;
  Delivery& delivery_;
  OpenEvents open_;
};

u64 cost_of_fault(std::vector<EventSpec> events, Delivery& delivery) {
  constexpr std::size_t pages = 64;
  const std::size_t page = rings::page_size();
  std::vector<char> memory((pages + 1) * page);
  char* first = memory.data() + (page - reinterpret_cast<std::uintptr_t>(memory.data()) % page);
  return Probes(std::move(events), delivery).cost_of_each(pages, [&] {
    ::madvise(first, pages * page, MADV_DONTNEED);
    for (std::size_t index = 0; index < pages; ++index)
      static_cast<volatile char*>(first)[index * page] = 1;
  });
}

u64 cost_of_breakpoint(EventSpec event, Delivery& delivery) {
  constexpr u64 stores = 16;
  volatile u64 watched = 0;
  event.attr.bp_addr = reinterpret_cast<std::uintptr_t>(&watched);
  event.attr.bp_len = sizeof watched;
  event.attr.bp_type = HW_BREAKPOINT_W;
  event.attr.freq = 0;
  event.attr.sample_period = 1;
  return Probes({std::move(event)}, delivery).cost_of_each(stores, [&watched] {
    for (u64 store = 0; store < stores; ++store) watched = store;
  });
}

// Two threads answer each other, as a server and its client do.
u64 cost_of_turn(std::vector<EventSpec> events, Delivery& delivery) {
  constexpr u64 turns = 8;
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    rings::throw_system_error(errno, "socketpair");
  const rings::UniqueFd clients(ends[1]);
  std::jthread client;
  // Closing our end ends the client.
  const rings::UniqueFd ours(ends[0]);
  client = std::jthread([fd = clients.get()] {
    char byte = 0;
    while (::recv(fd, &byte, 1, 0) == 1) ::send(fd, &byte, 1, MSG_NOSIGNAL);
  });
  return Probes(std::move(events), delivery).cost_of_each(turns, [fd = ours.get()] {
    char byte = 0;
    for (u64 turn = 0; turn < turns; ++turn) {
      if (::send(fd, &byte, 1, MSG_NOSIGNAL) == 1) ::recv(fd, &byte, 1, 0);
    }
  });
}

u64 cost_of_event(const EventSpec& event, Path path, Delivery& delivery) {
  if (event.attr.type == PERF_TYPE_BREAKPOINT) return cost_of_breakpoint(event, delivery);
  if (!can_be_throttled(event.attr) || event.attr.type == PERF_TYPE_TRACEPOINT)
    return cost_of_fault({stand_in_for(event, PERF_COUNT_SW_PAGE_FAULTS, 1)}, delivery);
  const u64 interrupt =
      Probes({stand_in_for(event, PERF_COUNT_SW_CPU_CLOCK, probe_tick)}, delivery).cost_of_tick();
  // The hardware writes these samples itself, and interrupts once for many.
  constexpr u64 samples_worth_an_interrupt = 8;
  const bool is_batched =
      event.driver == Driver::spe || (event.driver == Driver::pebs && path == Path::mmap);
  return is_batched ? interrupt / samples_worth_an_interrupt : interrupt;
}

}  // namespace

u64 measure_hit_cost(const SourcePlan& plan, Delivery& delivery) {
  try {
    if (plan.has(EventRole::fault_entry))
      return std::max(least_hit_cost, cost_of_fault(plan.events, delivery));
    u64 dearest = least_hit_cost;
    for (const EventSpec& event : plan.events) {
      if (event.role != EventRole::leader && event.attr.sample_period != 0)
        dearest = std::max(dearest, cost_of_event(event, plan.path, delivery));
    }
    return dearest;
  } catch (const std::runtime_error&) {
    return assumed_hit_cost;
  }
}

u64 measure_switch_cost(const SourcePlan& plan, Delivery& delivery) {
  constexpr u64 usual_tick = 1'000'000;
  std::vector<EventSpec> events;
  for (const EventSpec& event : plan.events) {
    events.push_back(can_be_throttled(event.attr)
                         ? stand_in_for(event, PERF_COUNT_SW_CPU_CLOCK, usual_tick)
                         : stand_in_for(event, PERF_COUNT_SW_PAGE_FAULTS, 1));
  }
  std::erase_if(events, [](const EventSpec& event) { return event.role == EventRole::leader; });
  try {
    return cost_of_turn(std::move(events), delivery);
  } catch (const std::runtime_error&) {
    return assumed_hit_cost;
  }
}

}  // namespace addrtop
