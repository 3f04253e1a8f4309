#include "layout/proposals.h"

#include <algorithm>
#include <numeric>
#include <set>

namespace addrtop::layout {
namespace {

constexpr u64 malloc_alignment = 16;

Arrangement as_declared(const Record& record) {
  Arrangement same{record, FieldList(record.fields.size())};
  std::iota(same.origins.begin(), same.origins.end(), 0);
  return same;
}

// An object may start at any place in a line that its alignment and its allocator allow. An index
// into an array picks one element, so a touch of a large array counts as one line at most.
double lines_of(const Arrangement& arrangement, const Use& use, u64 line_size) {
  const Record& record = arrangement.record;
  const u64 step = std::max(record.alignment, std::gcd(record.size, malloc_alignment));
  double sum = 0;
  double starts = 0;
  for (u64 start = 0; start < line_size; start += step, ++starts) {
    std::set<u64> lines;
    for (const Touch& touch : use.touches) {
      const auto place = std::ranges::find(arrangement.origins, touch.field);
      if (place == arrangement.origins.end()) continue;
      const auto index = static_cast<std::size_t>(place - arrangement.origins.begin());
      const u64 first = start + record.fields[index].start() + touch.offset;
      const bool is_large = touch.bytes > line_size;
      lines.insert((is_large ? first + touch.bytes / 2 : first) / line_size);
      if (!is_large) lines.insert((first + std::max<u64>(touch.bytes, 1) - 1) / line_size);
    }
    sum += static_cast<double>(lines.size());
  }
  return sum / starts;
}

template <typename Lines>
double mean_over(std::span<const Use> uses, const Lines& lines) {
  double sum = 0;
  double weight = 0;
  for (const Use& use : uses) {
    sum += use.weight * lines(use);
    weight += use.weight;
  }
  return weight > 0 ? sum / weight : 0;
}

double mean_lines(const Arrangement& arrangement, const Usage& usage) {
  return mean_over(usage.uses,
                   [&](const Use& use) { return lines_of(arrangement, use, usage.line_size); });
}

// In a walk through an array, neighbours share lines.
double mean_lines_in_walk(const Arrangement& arrangement, std::span<const Use> uses,
                          u64 line_size) {
  const double whole =
      static_cast<double>(arrangement.record.size) / static_cast<double>(line_size);
  return mean_over(
      uses, [&](const Use& use) { return std::min(whole, lines_of(arrangement, use, line_size)); });
}

FieldList fields_of(std::span<const Use> uses) {
  std::set<std::size_t> fields;
  for (const Use& use : uses) {
    for (const Touch& touch : use.touches) fields.insert(touch.field);
  }
  return {fields.begin(), fields.end()};
}

// The heaviest uses that together have most of the weight. The rest, such as the code that fills
// the objects in, should not decide which fields are hot.
std::span<const Use> main_uses_of(const Usage& usage) {
  constexpr double main_share = 0.8;
  double total = 0;
  for (const Use& use : usage.uses) total += use.weight;
  std::size_t count = 0;
  for (double sum = 0; count < usage.uses.size() && sum < main_share * total; ++count)
    sum += usage.uses[count].weight;
  return {usage.uses.data(), count};
}

std::vector<std::string> names_of(const Record& record, const FieldList& fields) {
  std::vector<std::string> names;
  for (const std::size_t field : fields) {
    if (!record.fields[field].name.empty()) names.push_back(record.fields[field].name);
  }
  return names;
}

}  // namespace

std::optional<Proposal> propose_order(const Record& record, const Usage& usage) {
  constexpr double least_saved_lines = 0.25;
  std::vector<FieldList> tiers;
  for (const Use& use : usage.uses) tiers.push_back(fields_of({&use, 1}));
  const Arrangement made = arrange(record, order_by_tiers(record, tiers));
  Proposal proposal{.kind = Proposal::Kind::reorder,
                    .record = made.record,
                    .moved = names_of(record, fields_of(main_uses_of(usage))),
                    .lines_before = mean_lines(as_declared(record), usage),
                    .lines_after = mean_lines(made, usage)};
  const double saved = proposal.lines_before - proposal.lines_after;
  const bool is_smaller = made.record.size < record.size && saved >= 0;
  if (saved < least_saved_lines && !is_smaller) return {};
  return proposal;
}

std::optional<Proposal> propose_split(const Record& record, const Usage& usage) {
  constexpr double least_gain = 2;
  const std::span<const Use> uses = main_uses_of(usage);
  const FieldList used = fields_of(uses);
  if (used.empty() || record.fields.back().kind == Field::Kind::flexible) return {};
  const std::size_t leading = count_leading_fields(record);
  FieldList hot;
  FieldList cold;
  for (const std::size_t field : order_by_tiers(record, {&used, 1})) {
    const bool is_hot = field < leading || std::ranges::binary_search(used, field);
    (is_hot ? hot : cold).push_back(field);
  }
  const Arrangement hot_part = arrange(record, hot);
  Proposal proposal{.kind = Proposal::Kind::split,
                    .record = hot_part.record,
                    .cold_part = arrange(record, cold).record,
                    .moved = names_of(record, hot),
                    .lines_before = mean_lines_in_walk(as_declared(record), uses, usage.line_size),
                    .lines_after = mean_lines_in_walk(hot_part, uses, usage.line_size)};
  // A hot part that fills a line gains nothing over the same fields at the front of the whole.
  if (cold.empty() || 2 * hot_part.record.size > usage.line_size ||
      proposal.lines_before < least_gain * proposal.lines_after)
    return {};
  proposal.cold_part->own_name += record.language == Language::c ? "_cold" : "Cold";
  return proposal;
}

Proposal propose_padding(const Record& record, const Usage& usage, const FieldList& fields,
                         u64 bytes) {
  const Arrangement made = pad_before(record, fields, bytes);
  return {.kind = Proposal::Kind::pad,
          .record = made.record,
          .moved = names_of(record, fields),
          .lines_before = mean_lines(as_declared(record), usage),
          .lines_after = mean_lines(made, usage)};
}

}  // namespace addrtop::layout
