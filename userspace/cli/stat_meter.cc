#include "cli/stat_meter.h"

#include <fmt/format.h>

#include <algorithm>

#include "cli/messages.h"
#include "counting/presets.h"
#include "counting/resolver.h"

namespace addrtop::cli {
namespace {

using counting::Quantity;

std::vector<std::string> usual_events(const counting::Scope& scope) {
  return {scope.is(Target::Kind::system) ? "cpu-clock" : "task-clock",
          "context-switches,cpu-migrations,page-faults,major-faults",
          "{cycles,instructions},{branches,branch-misses},{cache-references,cache-misses}"};
}

StatRow blank_row(const Quantity& quantity) {
  return {.name = quantity.name,
          .unit = quantity.unit,
          .kind = quantity.is_ratio() ? StatRow::Kind::ratio : StatRow::Kind::total,
          .is_user_only = quantity.is_user_only,
          .is_system_wide = quantity.is_uncore()};
}

void fill_row(StatRow& row, const Quantity& quantity, const counting::Reading& reading) {
  row.measured = reading.share();
  const double value = value_of(reading, quantity.scale, quantity.is_ratio());
  if (std::isnan(value)) return;
  row.value = value;
  if (!quantity.is_ratio() && quantity.scale == 1) row.count = reading.count;
}

}  // namespace

StatMeter::StatMeter(const std::vector<std::string>& lists, const counting::Scope& scope,
                     const std::optional<std::string>& resctrl_group)
    : events_(scope) {
  std::optional<std::string> folder = resctrl_group;
  if (folder && !folder->starts_with('/')) {
    folder = fmt::format("{}/{}", counting::resctrl_mount, *folder);
  }
  std::vector<std::string> wanted = lists;
  if (wanted.empty() && folder) {
    for (const auto& event : counting::resctrl_events) wanted.emplace_back(event.name);
  }
  choose_events(wanted.empty() ? usual_events(scope) : wanted,
                folder.value_or(counting::resctrl_mount));
  open_resctrl(scope, folder);
  settle_refusals(!lists.empty());
}

StatMeter::~StatMeter() {
  if (!resctrl_) return;
  for (const std::string& folder : resctrl_->remove_own_groups()) {
    say(as_warning(fmt::format("the monitoring group {} is left; remove it with rmdir", folder)));
  }
}

void StatMeter::choose_events(const std::vector<std::string>& lists,
                              const std::string& resctrl_folder) {
  const counting::CountingHost host = counting::this_counting_host();
  std::vector<Quantity> quantities;
  const auto choose = [&](const std::string& name, std::size_t group) {
    Entry entry{{name}, counting::find_resctrl_event(name)};
    std::optional<Quantity> quantity;
    try {
      if (entry.resctrl_event != nullptr) {
        entry.row.unit = "bytes";
        if (entry.resctrl_event->is_level) entry.row.kind = StatRow::Kind::level;
        require_resctrl_event(*entry.resctrl_event, resctrl_folder);
      } else {
        entry.row = blank_row(quantity.emplace(resolve(name, host)));
        quantity->group = group;
      }
    } catch (const Error& error) {
      if (error.reason() == Reason::unknown_event) throw;
      entry.refusal = error;
    }
    const auto is_same = [&](const Entry& other) { return other.row.name == entry.row.name; };
    if (std::ranges::any_of(entries_, is_same)) {
      say(as_warning(
          fmt::format("{} is named twice, and counted only where it comes first", name)));
      return;
    }
    if (quantity) quantities.push_back(std::move(*quantity));
    entries_.push_back(std::move(entry));
  };
  for (const std::string& list : lists) {
    for (const std::vector<std::string>& names : counting::split_into_groups(list)) {
      const std::size_t group = entries_.size();
      for (const std::string& name : names) choose(name, group);
    }
  }
  if (!quantities.empty()) events_.add(std::move(quantities));
}

void StatMeter::open_resctrl(const counting::Scope& scope,
                             const std::optional<std::string>& folder) {
  const auto is_of_resctrl = [](const Entry& entry) { return entry.resctrl_event != nullptr; };
  if (folder && std::ranges::none_of(entries_, is_of_resctrl)) {
    throw usage_error("--resctrl names a group, but -e none of its events",
                      "add llc_occupancy, mbm_total_bytes or mbm_local_bytes");
  }
  for (Entry& entry : entries_) {
    if (!is_of_resctrl(entry) || entry.refusal || resctrl_) continue;
    try {
      folder ? resctrl_.emplace(*folder) : resctrl_.emplace(scope, counting::resctrl_mount);
    } catch (const Error& error) {
      entry.refusal = error;
    }
  }
}

void StatMeter::settle_refusals(bool were_asked) {
  const auto is_refused = [](const Entry& entry) { return entry.refusal.has_value(); };
  if (std::ranges::all_of(entries_, is_refused)) {
    const Error& first = entries_[0].refusal.value();
    throw failure(fmt::format("{}: {}", entries_[0].row.name, first.what()), first.fix());
  }
  std::vector<std::string> left_out;
  for (Entry& entry : entries_) {
    if (!entry.refusal) continue;
    entry.row.why_absent = entry.refusal->what();
    left_out.push_back(entry.row.name);
    if (!were_asked) continue;
    say(as_warning(
        fmt::format("{}: {}; {}", entry.row.name, entry.row.why_absent, entry.refusal->fix())));
  }
  if (were_asked || left_out.empty()) return;
  say(fmt::format("not available here: {}; -e with one of them says why",
                  fmt::join(left_out, ", ")));
  std::erase_if(entries_, is_refused);
}

void StatMeter::start() {
  if (!events_.quantities().empty()) events_.start();
  started_ = taken_ = now();
  for (const Entry& entry : entries_) {
    if (entry.resctrl_event != nullptr && !entry.refusal) resctrl_->take(*entry.resctrl_event);
  }
  if (std::ranges::any_of(events_.quantities(), &Quantity::is_user_only)) {
    say("counting in user mode only; the kernel's part needs CAP_PERFMON");
  }
  if (may_miss_threads()) {
    say(
        as_warning("the counts may be too low: threads were born while addrtop attached, or are "
                   "closed to you; a command or -G is exact"));
  }
}

bool StatMeter::may_miss_threads() const {
  return events_.may_miss_threads() || (resctrl_ && resctrl_->may_miss_threads());
}

StatSnapshot StatMeter::take() {
  const std::vector<Quantity>& quantities = events_.quantities();
  std::vector<counting::Reading> readings(quantities.size());
  if (!quantities.empty()) {
    events_.take([&](std::size_t i, const counting::Reading& reading) { readings[i] = reading; });
  }
  const u64 time = now();
  StatSnapshot snapshot{time - started_, time - std::exchange(taken_, time), may_miss_threads()};
  std::size_t next = 0;
  for (const Entry& entry : entries_) {
    StatRow& row = snapshot.rows.emplace_back(entry.row);
    if (entry.refusal) continue;
    if (entry.resctrl_event == nullptr) {
      fill_row(row, quantities[next], readings[next]);
      ++next;
    } else if (const auto bytes = resctrl_->take(*entry.resctrl_event)) {
      row.count = bytes;
      row.value = static_cast<double>(*bytes);
      row.measured = 1;
    }
  }
  add_ratios(readings, snapshot.rows);
  return snapshot;
}

// Each metric whose two sides were counted in the same modes.
void StatMeter::add_ratios(const std::vector<counting::Reading>& readings,
                           std::vector<StatRow>& rows) const {
  const std::vector<Quantity>& quantities = events_.quantities();
  for (const counting::Metric& metric : counting::metrics()) {
    for (std::size_t above = 0; above < quantities.size(); ++above) {
      const Quantity& dividend = quantities[above];
      if (dividend.identity != metric.dividend) continue;
      const auto divisor = std::ranges::find_if(quantities, [&](const Quantity& other) {
        return other.identity == metric.divisor && other.modifiers == dividend.modifiers;
      });
      StatRow row{.name = metric.name + dividend.modifiers,
                  .kind = StatRow::Kind::ratio,
                  .is_asked = false,
                  .is_user_only = dividend.is_user_only};
      if (divisor == quantities.end() || std::ranges::count(rows, row.name, &StatRow::name) != 0) {
        continue;
      }
      const counting::Reading& below =
          readings[static_cast<std::size_t>(divisor - quantities.begin())];
      row.measured = std::min(readings[above].share(), below.share());
      if (row.measured > 0 && below.count != 0) {
        row.value = static_cast<double>(readings[above].count) / static_cast<double>(below.count);
      }
      rows.push_back(std::move(row));
    }
  }
}

}  // namespace addrtop::cli
