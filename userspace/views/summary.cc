#include "views/summary.h"

#include <fmt/format.h>

#include <algorithm>

#include "filter/expression.h"
#include "model/text.h"
#include "model/units.h"
#include "sources/source.h"

namespace addrtop {
namespace {

std::string latency_with_unit(u64 value, LatencyUnit unit) {
  return format_latency(value, unit) + (unit == LatencyUnit::cycles ? " cycles" : "");
}

std::string explain_silence(const RunInfo& info) {
  if (info.target.empty() || !info.replay_of.empty()) return "the file holds none";
  if (const std::string_view why = source_of(info).silence; !why.empty()) return std::string(why);
  if (!info.hardware_filter.empty()) {
    return fmt::format(
        "the hardware counts only {}, and met too few for one sample. Sample for longer, "
        "lower -c, loosen the filter, or see where the time goes with --source timer",
        info.hardware_filter);
  }
  const auto is_fault = [](const std::string& event) {
    return event.find("faults") != std::string::npos;
  };
  if (std::ranges::all_of(info.events, is_fault)) return std::string(faults_source.silence);
  return "the target was idle, or the event did not occur often enough for one sample. Sample for "
         "longer, lower -c or raise -F";
}

}  // namespace

std::string describe_source(const RunInfo& info) {
  std::string source = info.source;
  if (!info.replay_of.empty()) source += " of " + info.replay_of;
  if (source_of(info).measure != Measure::faults && !info.events.empty()) {
    constexpr std::size_t most = 4;
    const auto shown = std::span(info.events).first(std::min(most, info.events.size()));
    source +=
        fmt::format(" ({}{})", fmt::join(shown, ", "), info.events.size() > most ? ", ..." : "");
  }
  return fmt::format(
      "source {}, path {}{}", source, info.path,
      info.hardware_filter.empty() ? "" : ", hardware_filter (" + info.hardware_filter + ")");
}

std::string describe_totals(const Totals& totals) {
  return fmt::format("{} seen = {} filtered + {} kept + {} lost", format_count(totals.seen()),
                     format_count(totals.filtered), format_count(totals.kept),
                     format_count(totals.lost));
}

std::string describe_coverage(const Totals& totals) {
  if (totals.target_cpu_ns == 0) return {};
  return fmt::format("the target used {} of CPU time, and the ticks stand for {} ({:.0f}% unseen)",
                     format_time(totals.target_cpu_ns), format_time(totals.sampled_cpu_ns),
                     100.0 * static_cast<double>(totals.unseen_cpu_ns()) /
                         static_cast<double>(totals.target_cpu_ns));
}

std::string describe_filtered(const RunInfo& info, const Totals& totals) {
  if (totals.filtered_latency_sum == 0) return {};
  return fmt::format("the filtered samples took {} in all, the slowest {}",
                     latency_with_unit(totals.filtered_latency_sum, info.latency_unit),
                     latency_with_unit(totals.filtered_latency_max, info.latency_unit));
}

std::vector<std::string> list_warnings(const Outcome& outcome) {
  std::vector<std::string> warnings = outcome.warnings;
  const Totals& totals = outcome.totals;
  if (totals.lost != 0) {
    warnings.push_back(
        fmt::format("{} of {} samples were lost ({:.3g}%)", format_count(totals.lost),
                    format_count(totals.seen()),
                    100.0 * static_cast<double>(totals.lost) / static_cast<double>(totals.seen())));
  }
  if (totals.skipped.value_or(0) != 0) {
    warnings.push_back(
        fmt::format("the kernel skipped {} more events while other BPF work ran on their CPU",
                    format_count(*totals.skipped)));
  }
  if (totals.throttled_ns != 0) {
    warnings.push_back(fmt::format("the kernel throttled sampling for {}; a lower rate avoids that",
                                   format_time(totals.throttled_ns)));
  }
  if (totals.lost_process_events != 0) {
    warnings.push_back(fmt::format(
        "{} records of mappings and threads were lost, so some names may be missing or stale",
        format_count(totals.lost_process_events)));
  }
  return warnings;
}

std::string explain_emptiness(const RunInfo& info, const Outcome& outcome) {
  const Totals& totals = outcome.totals;
  if (totals.seen() == 0 && !outcome.warnings.empty()) return "no samples: " + outcome.warnings[0];
  if (totals.seen() == 0) return "no samples: " + explain_silence(info);
  if (totals.filtered == 0) return "no samples: all were lost";
  if (info.filters.empty())
    return "no samples: none of the sampled operations was a load or a store";
  // A recording keeps its filters only as they were typed.
  Fields tested;
  for (const std::string& expression : info.filters) {
    for (const std::string_view word : split_at(expression, " \t\n()!=<>&|")) {
      if (const FieldInfo* field = filter::find_field(word)) tested.push_back(field->field);
    }
  }
  std::erase(tested, Field::mapping);  // which also matches by its file's name
  std::string advice = "Loosen it; a comparison with a value that a sample lacks is false";
  if (std::ranges::any_of(tested, changes_unseen)) {
    advice =
        "A name must match in full: --by object,field,function lists them, and a member such as "
        "stats.hits is a field";
  }
  if (std::ranges::any_of(tested, names_access))
    advice = "A name must match in full: --by type,member,untyped lists them";
  if (info.latency_unit == LatencyUnit::none && contains(tested, Field::latency)) {
    advice =
        "These samples have no latency, and a comparison with a value that a sample lacks is false";
  }
  return fmt::format("no samples: the filter ({}) dropped all {}. {}",
                     fmt::join(info.filters, "; "), format_count(totals.filtered), advice);
}

}  // namespace addrtop
