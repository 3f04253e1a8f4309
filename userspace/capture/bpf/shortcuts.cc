#include "capture/bpf/shortcuts.h"

namespace addrtop {
namespace {

// Whether a sample is no more than the shortcuts read of a hit.
bool has_plain_faults(const at_settings& settings) {
  constexpr __u32 unused_by_filter = AT_WANT_CGROUP | AT_WANT_FAULT_KIND;
  return settings.knows_traits != 0 && settings.known_traits == AT_IS_FAULT &&
         settings.is_sliced == 0 && (settings.want & ~unused_by_filter) == 0;
}

bool counts_by_address_and_task(const at_settings& settings) {
  return settings.defers_clock != 0 && settings.grouping.by_identity == 0 &&
         (settings.grouping.flag_mask & ~(__u32{AT_EARLY_FIELDS} | AT_HAS_LATENCY)) == 0;
}

}  // namespace

void choose_shortcuts(at_settings& settings) {
  if (!has_plain_faults(settings)) return;
  const at_filter& filter = settings.filter;
  const bool can_count = counts_by_address_and_task(settings);
  if (filter.entry >= filter.term_count) {
    settings.counts_early = can_count && filter.entry == AT_FILTER_KEEP;
    return;
  }
  const at_term& first = filter.terms[filter.entry];
  if (first.test == AT_TEST_COMM) return;
  const auto can_give = [&first](int verdict) {
    return first.if_true == verdict || first.if_false == verdict;
  };
  settings.counts_early = can_count && can_give(AT_FILTER_KEEP);
  settings.filters_early = settings.counts_early != 0 || can_give(AT_FILTER_DROP);
}

}  // namespace addrtop
