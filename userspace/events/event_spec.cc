#include "events/event_spec.h"

#include <fmt/format.h>

#include <array>

#include "model/error.h"
#include "model/text.h"

namespace addrtop {
namespace {

struct NamedEvent {
  std::string_view name;
  u32 type;
  u64 config;
};

constexpr auto named_events = std::to_array<NamedEvent>({
    {"page-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS},
    {"faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS},
    {"minor-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MIN},
    {"major-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MAJ},
    {"alignment-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_ALIGNMENT_FAULTS},
    {"emulation-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_EMULATION_FAULTS},
    {"cpu-clock", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK},
    {"task-clock", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK},
    {"context-switches", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES},
    {"cs", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES},
    {"cpu-migrations", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_MIGRATIONS},
    {"migrations", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_MIGRATIONS},
    {"cgroup-switches", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CGROUP_SWITCHES},
    {"cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES},
    {"instructions", PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS},
    {"cache-references", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_REFERENCES},
    {"cache-misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES},
});

void apply_modifiers(std::string_view modifiers, EventSpec& event) {
  if (modifiers.find_first_not_of("uk") != std::string_view::npos) {
    throw usage_error(fmt::format("unknown modifier in the event '{}'", event.name),
                      "use :u for user mode or :k for kernel mode");
  }
  if (modifiers.empty()) return;
  event.attr.exclude_user = modifiers.find('u') == std::string_view::npos;
  event.attr.exclude_kernel = modifiers.find('k') == std::string_view::npos;
  event.attr.exclude_hv = 1;
}

EventSpec parse_event(std::string_view text) {
  const std::size_t colon = std::min(text.find(':'), text.size());
  const std::string name = lower_case(text.substr(0, colon));
  std::string known;
  for (const NamedEvent& named : named_events) {
    known.append(" ").append(named.name);
    if (named.name != name) continue;
    EventSpec event{.name = std::string(text)};
    event.attr.type = named.type;
    event.attr.config = named.config;
    apply_modifiers(text.substr(std::min(colon + 1, text.size())), event);
    return event;
  }
  throw usage_error(fmt::format("unknown event '{}'", text), "choose from:" + known);
}

}  // namespace

std::vector<EventSpec> parse_events(std::string_view list) {
  std::vector<EventSpec> events;
  for (const std::string_view text : split_list(list)) events.push_back(parse_event(text));
  if (events.empty()) throw usage_error("-e names no event", "name one, as in -e page-faults");
  return events;
}

bool is_clock(const perf_event_attr& attr) {
  return attr.type == PERF_TYPE_SOFTWARE &&
         (attr.config == PERF_COUNT_SW_CPU_CLOCK || attr.config == PERF_COUNT_SW_TASK_CLOCK);
}

bool can_be_throttled(const perf_event_attr& attr) {
  return is_clock(attr) || (attr.type != PERF_TYPE_SOFTWARE && attr.type != PERF_TYPE_BREAKPOINT);
}

}  // namespace addrtop
