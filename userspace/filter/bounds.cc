#include <algorithm>
#include <bitset>
#include <span>

#include "filter/filter.h"

namespace addrtop {
namespace {

constexpr u32 op_values = 16;
constexpr u32 tlb_values = 128;
constexpr unsigned tlb_shift = 26;

// Whether some sample that agrees with `sample` in `field` may be kept. Tests of other fields may
// come out either way, so this errs only toward yes.
bool may_keep(const at_filter& program, at_field field, const Sample& sample) {
  const Comm no_comm{};
  std::bitset<AT_FILTER_DROP + 1> reached;
  reached.set(program.entry);
  for (u32 index = 0; index < program.term_count; ++index) {
    if (!reached[index]) continue;
    const at_term& term = program.terms[index];
    const bool is_open = term.field != field;
    const bool holds = !is_open && at_term_holds(&term, &sample, no_comm.data());
    if (is_open || holds) reached.set(term.if_true);
    if (!holds) reached.set(term.if_false);
  }
  return reached[AT_FILTER_KEEP];
}

std::optional<u64> least_latency(const Filter& filter) {
  const at_filter& program = filter.kernel_part();
  const bool has_threshold = filter.threshold().enabled != 0;
  if (!has_threshold && may_keep(program, AT_FIELD_LATENCY, {})) return {};

  // The verdict can change only where a range begins or ends.
  const u64 threshold = has_threshold ? filter.threshold().latency : 0;
  std::vector<u64> edges{threshold};
  for (const at_term& term : std::span(program.terms, program.term_count)) {
    if (term.field == AT_FIELD_LATENCY) edges.insert(edges.end(), {term.first, term.second + 1});
  }
  std::ranges::sort(edges);
  Sample sample{};
  sample.flags = AT_HAS_LATENCY;
  for (const u64 edge : edges) {
    sample.latency = edge;
    if (edge >= threshold && may_keep(program, AT_FIELD_LATENCY, sample)) return edge;
  }
  return threshold;
}

u64 kept_values(const at_filter& program, at_field field, u8 Sample::*member, u32 count) {
  u64 values = ~u64{0} << count;
  for (u32 value = 0; value < count; ++value) {
    Sample sample{};
    sample.*member = static_cast<u8>(value);
    if (may_keep(program, field, sample)) values |= u64{1} << value;
  }
  return values;
}

bool needs_tlb_miss(const at_filter& program) {
  for (u64 value = 0; value < tlb_values; ++value) {
    Sample sample{};
    sample.data_src = value << tlb_shift;
    const bool misses = (at_tlb_of(sample.data_src) & AT_TLB_MISS) != 0;
    if (!misses && may_keep(program, AT_FIELD_TLB, sample)) return false;
  }
  return true;
}

bool allows_mode(const at_filter& program, u16 mode) {
  Sample sample{};
  sample.flags = AT_HAS_IP | mode;
  return may_keep(program, AT_FIELD_KERNEL, sample);
}

}  // namespace

FilterBounds bounds_of(const Filter& filter) {
  const at_filter& program = filter.kernel_part();
  return {
      .least_latency = least_latency(filter),
      .tests_latency = filter.threshold().enabled != 0 || contains(filter.fields(), Field::latency),
      .ops = kept_values(program, AT_FIELD_OP, &Sample::op, op_values),
      .levels = kept_values(program, AT_FIELD_LEVEL, &Sample::level, AT_LEVEL_COUNT),
      .needs_tlb_miss = needs_tlb_miss(program),
      .allows_user = allows_mode(program, 0),
      .allows_kernel = allows_mode(program, AT_IN_KERNEL)};
}

}  // namespace addrtop
