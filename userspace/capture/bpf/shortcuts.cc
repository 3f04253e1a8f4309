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
  const bool has_terms = filter.entry < filter.term_count;
  const at_term* const first = has_terms ? &filter.terms[filter.entry] : nullptr;
  if (has_terms && first->test == AT_TEST_COMM) return;
  const auto can_give = [&](__u32 verdict) {
    return has_terms ? first->if_true == verdict || first->if_false == verdict
                     : filter.entry == verdict;
  };
  settings.counts_early = can_give(AT_FILTER_KEEP) && counts_by_address_and_task(settings);
  settings.sends_early = can_give(AT_FILTER_KEEP) && settings.aggregate == 0;
  settings.filters_early = has_terms && (can_give(AT_FILTER_DROP) ||
                                         (settings.counts_early | settings.sends_early) != 0);
}

}  // namespace addrtop
