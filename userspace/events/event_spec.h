#pragma once

#include <linux/perf_event.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/integers.h"

namespace addrtop {

// `--watch WHERE[/LEN][:w]`, where WHERE is an address or SYMBOL[+OFFSET].
struct Watch {
  std::string symbol;  // empty for an address
  u64 offset = 0;      // from the symbol, or the address itself
  std::optional<u64> length;
  bool writes_only = false;
};

Watch parse_watch(std::string_view text);

// Aims a breakpoint event at `watch`, given where its symbol lies; both are 0 for an address.
void aim_breakpoint(perf_event_attr& attr, const Watch& watch, u64 symbol_address, u64 symbol_size);

// What an event's overflows are for.
// A leader only counts: it has no program, and yields no samples.
enum class EventRole { sample, timer, fault_entry, minor_fault, major_fault, leader, sideband };

// Whose rules an event follows, and so how its samples are read.
enum class Driver { generic, pebs, ibs_op, ibs_fetch, spe, pt };

// One perf event, before it is opened on a target.
struct EventSpec {
  std::string name;
  perf_event_attr attr{};
  EventRole role = EventRole::sample;
  std::optional<Watch> watch{};  // if it names a symbol, the breakpoint is not aimed yet
  Driver driver = Driver::generic;
  std::vector<u32> cpus{};              // those that its PMU serves; empty for all
  std::optional<std::size_t> leader{};  // the index of its group's leader
  u8 least_precision = 0;  // if opening fails, attr.precise_ip may be lowered as far as this
  // What the driver cannot leave out itself, and we must.
  bool drops_user = false;
  bool drops_kernel = false;
  bool drops_non_memory = false;
  // Some kernels mark the stores of Atom cores as loads, so the event must tell.
  bool samples_stores = false;
  bool is_unweighted = false;  // a sample stands for itself alone, whatever the period
  bool has_latency = false;    // in cycles, on at least some of its samples
  bool times_instruction = false;
  bool follows_children = true;  // where it is opened on a task
};

inline bool is_ibs(const EventSpec& event) {
  return event.driver == Driver::ibs_op || event.driver == Driver::ibs_fetch;
}

// The indexes of events in an order in which they can be opened, with each leader before its group.
std::vector<std::size_t> opening_order(const std::vector<EventSpec>& events);

// The CPUs among `cpus` that the event's PMU serves.
std::vector<u32> cpus_of(const EventSpec& event, std::vector<u32> cpus);

// What BPF must know of the event, as at_trait bits.
u32 traits_of(const EventSpec& event);

bool is_clock(const perf_event_attr& attr);
// The ns between a clock's ticks.
inline u64 tick_of(const perf_event_attr& clock) {
  return clock.freq != 0 ? ns_per_second / clock.sample_freq : clock.sample_period;
}
// Whether the event occurs at the start of each page fault, in every mode that this user may
// sample.
bool counts_page_faults(const EventSpec& event);
// Whether the event needs a part of the hardware, which others may want too.
inline bool takes_counter(const perf_event_attr& attr) {
  return attr.type != PERF_TYPE_SOFTWARE && attr.type != PERF_TYPE_BREAKPOINT &&
         attr.type != PERF_TYPE_TRACEPOINT;
}
// Only events that arrive by interrupt are ever throttled.
bool can_be_throttled(const perf_event_attr& attr);
inline bool samples_every_occurrence(const perf_event_attr& attr) {
  return attr.freq == 0 && attr.sample_period == 1 && !can_be_throttled(attr);
}

}  // namespace addrtop
