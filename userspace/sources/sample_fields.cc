#include "sources/sample_fields.h"

#include <fmt/format.h>

#include <algorithm>

#include "bpf/sample.h"
#include "events/drivers.h"

namespace addrtop {
namespace {

// What BPF finds out for itself.
constexpr u64 identity =
    PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU;

Error cannot_give(const EventSpec& event, std::string_view what, std::string_view instead) {
  return usage_error(fmt::format("{} cannot give {}", event.name, what),
                     fmt::format("do without, or use {}", instead));
}

bool has_more_latencies(const EventSpec& event, const HardwareSupport& hardware) {
  if (event.driver == Driver::pebs) return times_stores(*pmu_of(event, hardware));
  return event.driver == Driver::ibs_op || event.driver == Driver::spe;
}

bool records_branches(const EventSpec& event) {
  if (event.driver != Driver::generic) return event.driver == Driver::pebs;
  const u32 type = event.attr.type;
  return type != PERF_TYPE_SOFTWARE && type != PERF_TYPE_BREAKPOINT && type != PERF_TYPE_TRACEPOINT;
}

// Its samples are in the AUX area. The fields label only the records about them.
void set_spe_fields(const ExtraState& extra, const Pmu& pmu, EventSpec& event) {
  if (extra.call_chains) throw cannot_give(event, "call chains", "--source faults or -e cycles");
  if (extra.registers) throw cannot_give(event, "registers", "--source faults or -e cycles");
  if (extra.page_size) throw cannot_give(event, "page sizes", "--source faults");
  if (extra.physical_address) set_field(pmu, "pa_enable", 1, event.attr);
  event.attr.sample_type = identity;
  event.attr.sample_id_all = 1;
  event.attr.watermark = 1;
}

u64 memory_fields(const ExtraState& extra, const EventSpec& event) {
  // A fetch's address and latency are only in the raw registers.
  if (event.driver == Driver::ibs_fetch) return PERF_SAMPLE_RAW;
  u64 fields = PERF_SAMPLE_ADDR;
  if (event.driver != Driver::generic) fields |= PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_WEIGHT_STRUCT;
  if (extra.latencies && event.driver == Driver::ibs_op) fields |= PERF_SAMPLE_RAW;
  if (extra.transaction && event.driver == Driver::pebs) fields |= PERF_SAMPLE_TRANSACTION;
  if (extra.physical_address) fields |= PERF_SAMPLE_PHYS_ADDR;
  if (extra.page_size) fields |= PERF_SAMPLE_DATA_PAGE_SIZE;
  return fields;
}

void ask_for_registers(perf_event_attr& attr) {
  attr.sample_type |= PERF_SAMPLE_REGS_INTR;
  attr.sample_regs_intr = AT_GENERAL_REGISTERS;
}

void set_bpf_delivery(const ExtraState& extra, perf_event_attr& attr) {
  if (attr.precise_ip == 0) return;
  // Otherwise PEBS batches its records, and all but the last of a batch go round the program.
  attr.wakeup_events = 1;
  // Otherwise the program would see those of the interrupt, not those that PEBS recorded.
  if (extra.registers) ask_for_registers(attr);
  // Without it, a program that reads stacks cannot be attached to a precise event.
  if (extra.call_chains) attr.sample_type |= PERF_SAMPLE_CALLCHAIN;
}

void ask_for_user_stack(perf_event_attr& attr) {
  attr.sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
  attr.sample_regs_user |= AT_GENERAL_REGISTERS;
  attr.sample_stack_user = AT_MAX_EXTRA_WORDS * sizeof(u64);
  attr.exclude_callchain_user = 1;
}

void set_mmap_delivery(const ExtraState& extra, perf_event_attr& attr) {
  attr.sample_type |= identity;
  attr.sample_id_all = 1;
  attr.watermark = 1;
  // With a fixed period, this bit would make a software event sample every occurrence.
  if (attr.freq != 0) attr.sample_type |= PERF_SAMPLE_PERIOD;
  if (extra.call_chains) attr.sample_type |= PERF_SAMPLE_CALLCHAIN;
  if (extra.registers) ask_for_registers(attr);
}

}  // namespace

void set_sample_fields(const ExtraState& extra, Path path, const HardwareSupport& hardware,
                       EventSpec& event) {
  perf_event_attr& attr = event.attr;
  if (event.role == EventRole::leader) {
    if (path == Path::mmap) set_mmap_delivery({}, attr);
    return;
  }
  if (extra.branches != 0) {
    if (!records_branches(event)) {
      throw cannot_give(event, "branch stacks",
                        "--source pebs or a core's event, such as -e cycles");
    }
    attr.sample_type |= PERF_SAMPLE_BRANCH_STACK;
    attr.branch_sample_type = extra.branches;
  }
  if (event.driver == Driver::spe) return set_spe_fields(extra, *pmu_of(event, hardware), event);
  attr.sample_type |= memory_fields(extra, event);
  event.times_instruction = has_more_latencies(event, hardware);
  path == Path::mmap ? set_mmap_delivery(extra, attr) : set_bpf_delivery(extra, attr);
  // Only the time of a fault's entry is used.
  if (path == Path::mmap && extra.user_stack && event.role != EventRole::fault_entry)
    ask_for_user_stack(attr);
}

void check_memory_state(const ExtraState& extra, const HardwareSupport& hardware,
                        const std::vector<EventSpec>& events) {
  if (extra.transaction && std::ranges::count(events, Driver::pebs, &EventSpec::driver) == 0) {
    throw cannot_give(events.back(), "transaction flags", "--source pebs");
  }
  const auto is_timed = [&](const EventSpec& event) { return has_more_latencies(event, hardware); };
  if (extra.latencies && std::ranges::none_of(events, is_timed)) {
    throw cannot_give(events.back(), "instruction or translation latencies",
                      "ibs, spe, or pebs on Sapphire Rapids, Alder Lake and later");
  }
}

}  // namespace addrtop
