#include "filter/filter.h"

#include <fmt/format.h>

#include <algorithm>
#include <bitset>
#include <cmath>
#include <span>

#include "model/field_table.h"
#include "model/text.h"

namespace addrtop {
namespace {

using filter::Comparison;
using filter::Expression;
using filter::Operand;
using filter::Relation;

u64 in_unit_of(const RunInfo& run, Latency latency) {
  const bool comparable = latency.unit == run.latency_unit || run.latency_unit == LatencyUnit::none;
  if (comparable || latency.value == 0) return latency.value;
  if (run.latency_unit == LatencyUnit::ns) {
    throw usage_error(
        fmt::format("{} without a unit is cycles, but these samples have their latency in time",
                    latency.value),
        fmt::format("add ns, us or ms, as in {}us; cycles need a hardware source (pebs, ibs, spe)",
                    latency.value));
  }
  if (run.host.cpu_khz == 0) {
    throw usage_error("these samples have their latency in cycles, and the CPU's speed is unknown",
                      "give the latency in cycles, as a number without a unit");
  }
  const double cycles = static_cast<double>(latency.value) * static_cast<double>(run.host.cpu_khz);
  return static_cast<u64>(std::min(std::round(cycles / 1e6), 0x1p63));
}

// Both ends are included; a first above the second matches nothing.
std::pair<u64, u64> range_of(Relation relation, u64 first, u64 second) {
  constexpr std::pair<u64, u64> nothing{1, 0};
  constexpr u64 most = ~u64{0};
  switch (relation) {
    case Relation::less: return first == 0 ? nothing : std::pair<u64, u64>{0, first - 1};
    case Relation::at_most: return {0, first};
    case Relation::greater: return first == most ? nothing : std::pair{first + 1, most};
    case Relation::at_least: return {first, most};
    case Relation::within: return second == 0 ? nothing : std::pair{first, second - 1};
    default: return {first, first};
  }
}

// A static whose name is also another file's has its source file after it, as "counter (a.c)".
bool is_static_named(std::string_view name, std::string_view wanted) {
  return name.starts_with(wanted) && name.substr(wanted.size()).starts_with(" (") &&
         name.ends_with(')');
}

// Decides a comparison that the kernel cannot. A mapping also goes by its file's name alone.
bool holds_in_userspace(const Comparison& comparison, const Sample& sample,
                        const FieldContext& context, u64 start_time) {
  const FieldInfo& field = info_of(comparison.column);
  const auto value = field.value(sample, context);
  if (!value) return false;
  const bool wants_other = comparison.relation == Relation::not_equal;
  if (field.shape == Shape::word) return ((comparison.first.number & *value) != 0) != wants_other;
  if (field.shape == Shape::name) {
    const std::string_view name = context.processes.names().text(*value);
    const std::string& wanted = comparison.first.text;
    const bool same =
        name == wanted || (comparison.column == Field::mapping ? file_name_of(name) == wanted
                                                               : is_static_named(name, wanted));
    return same != wants_other;
  }
  const auto bound = [&](const Operand& operand) {
    const bool is_since_start = field.shape == Shape::time && operand.is_time;
    return operand.number + (is_since_start ? std::min(start_time, ~operand.number) : 0);
  };
  const auto [first, last] =
      range_of(comparison.relation, bound(comparison.first), bound(comparison.second));
  return (*value >= first && *value <= last) != wants_other;
}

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

// Emits terms from the last to the first, so that the targets of each jump already exist.
class Filter::Compiler {
 public:
  Compiler(std::string_view source, const RunInfo& run, bool for_kernel)
      : source_(source), run_(run), for_kernel_(for_kernel) {}

  at_filter compile(const Expression& expression) {
    const u8 entry = emit(expression, AT_FILTER_KEEP, AT_FILTER_DROP, false);
    std::ranges::reverse(terms_);
    std::ranges::reverse(comparisons_);
    const auto renumbered = [this](u8 target) {
      return target >= AT_FILTER_KEEP ? target : static_cast<u8>(terms_.size() - 1 - target);
    };
    at_filter program{static_cast<u32>(terms_.size()), renumbered(entry), {}};
    for (at_term& term : terms_) {
      term.if_true = renumbered(term.if_true);
      term.if_false = renumbered(term.if_false);
    }
    std::ranges::copy(terms_, program.terms);
    return program;
  }

  // One for each term, after compile().
  [[nodiscard]] const std::vector<const Comparison*>& comparisons() const { return comparisons_; }

 private:
  u8 emit(const Expression& expression, u8 if_true, u8 if_false, bool under_not) {
    using Kind = Expression::Kind;
    if (expression.kind == Kind::negation) {
      // NOLINTNEXTLINE(readability-suspicious-call-argument): the swap is the negation
      return emit(expression.operands[0], if_false, if_true, !under_not);
    }
    if (expression.kind != Kind::comparison) {
      u8& rest = expression.kind == Kind::all_of ? if_true : if_false;
      for (auto last = expression.operands.rbegin(); last != expression.operands.rend(); ++last) {
        rest = emit(*last, if_true, if_false, under_not);
      }
      return rest;
    }
    // The kernel assumes whichever result helps the sample through.
    if (for_kernel_ && expression.comparison.test == AT_TEST_GIVEN) {
      return under_not ? if_false : if_true;
    }
    at_term term = term_for(expression.comparison);
    term.if_true = if_true;
    term.if_false = if_false;
    terms_.push_back(term);
    comparisons_.push_back(&expression.comparison);
    return static_cast<u8>(terms_.size() - 1);
  }

  [[nodiscard]] at_term term_for(const Comparison& comparison) const {
    at_term term{};
    term.field = static_cast<u8>(comparison.field);
    term.test = static_cast<u8>(comparison.test);
    term.negated = comparison.relation == Relation::not_equal ? 1 : 0;
    if (comparison.test == AT_TEST_COMM) {
      const Comm comm = pack_comm(comparison.first.text);
      std::tie(term.first, term.second) = std::pair{comm[0], comm[1]};
    } else {
      const u64 first = number_of(comparison, comparison.first);
      std::tie(term.first, term.second) =
          range_of(comparison.relation, first, number_of(comparison, comparison.second));
    }
    return term;
  }

  [[nodiscard]] u64 number_of(const Comparison& comparison, const Operand& operand) const {
    if (comparison.field != AT_FIELD_LATENCY) return operand.number;
    try {
      return in_unit_of(run_,
                        {operand.number, operand.is_time ? LatencyUnit::ns : LatencyUnit::cycles});
    } catch (const Error& error) {
      throw filter::error_at(source_, operand.offset, error.what(), error.fix());
    }
  }

  std::string_view source_;
  const RunInfo& run_;
  bool for_kernel_;
  std::vector<at_term> terms_;
  std::vector<const Comparison*> comparisons_;
};

Filter::Filter(const FilterRequest& request, const RunInfo& run)
    : nodes_(run.host.nodes), rank_(run.job.rank) {
  if (request.min_latency) {
    threshold_ = {.latency = in_unit_of(run, *request.min_latency), .enabled = 1};
    const LatencyUnit unit =
        run.latency_unit == LatencyUnit::none ? request.min_latency->unit : run.latency_unit;
    descriptions_.push_back(fmt::format("latency >= {} {}", threshold_.latency, name_of(unit)));
  }
  if (!request.expression) return;

  const std::string& source = descriptions_.emplace_back(*request.expression);
  const Expression expression = filter::parse(source);
  kernel_part_ = Compiler(source, run, true).compile(expression);
  Compiler compiler(source, run, false);
  whole_ = compiler.compile(expression);
  for (unsigned index = 0; index < whole_.term_count; ++index) {
    const Comparison& comparison = *compiler.comparisons()[index];
    if (comparison.test == AT_TEST_GIVEN) given_.push_back({index, comparison});
    if (!contains(fields_, comparison.column)) fields_.push_back(comparison.column);
  }
  reads_comm_ = contains(fields_, Field::comm);
}

bool Filter::keeps(const Sample& sample, const ProcessTable& processes, u64 start_time) const {
  if (!at_meets_threshold(&threshold_, &sample)) return false;
  u64 results = 0;
  for (const auto& [index, comparison] : given_) {
    if (holds_in_userspace(comparison, sample, {sizes_, processes, nodes_, rank_}, start_time))
      results |= u64{1} << index;
  }
  const Comm comm = reads_comm_ ? processes.comm(sample) : Comm{};
  u32 next = whole_.entry;
  while (next < whole_.term_count)
    next = at_filter_step(&whole_, next, &sample, comm.data(), results);
  return next == AT_FILTER_KEEP;
}

bool Filter::may_keep_rank(const ProcessTable& processes) const {
  std::bitset<AT_FILTER_DROP + 1> reached;
  reached.set(whole_.entry);
  for (u32 index = 0; index < whole_.term_count; ++index) {
    if (!reached[index]) continue;
    const auto given = std::ranges::find(given_, index, &Given::index);
    const bool is_open = given == given_.end() || given->comparison.column != Field::rank;
    const bool holds = !is_open && holds_in_userspace(given->comparison, {},
                                                      {sizes_, processes, nodes_, rank_}, 0);
    if (is_open || holds) reached.set(whole_.terms[index].if_true);
    if (!holds) reached.set(whole_.terms[index].if_false);
  }
  return reached[AT_FILTER_KEEP];
}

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
