#include "views/wording.h"

#include <fmt/format.h>

#include "model/text.h"
#include "model/units.h"
#include "model/vocabulary.h"

namespace addrtop {

std::string percent(double share) { return fmt::format("{:.1f}%", 100 * share); }

std::string whole_percent(double share) {
  if (share > 0 && share < 0.005) return "<1%";
  return fmt::format("{:.0f}%", 100 * share);
}

std::string ranking_title(const Report& report, std::string_view what, std::size_t shown) {
  const std::vector<ReportRow>& rows = report.ranking.rows;
  const bool periods_differ = std::ranges::any_of(rows, [&rows](const ReportRow& row) {
    return row.weight / row.samples != rows[0].weight / rows[0].samples;
  });
  const char* weight = periods_differ ? "samples times their periods" : "samples";
  if (report.time) weight = "time";
  std::string title =
      fmt::format("{} by {}", what, report.sort == SortBy::latency ? "latency" : weight);
  if (shown != report.row_count)
    title += fmt::format(": the first {} of {} rows", shown, format_count(report.row_count));
  return title;
}

std::string_view name_of(Spread spread) {
  if (spread == Spread::unknown) return {};
  return spread == Spread::few ? "few" : "spread";
}

std::string_view recovery_name(u32 recovery) { return word_for(recovery_words, bit(recovery)); }

std::string_view untyped_name(std::optional<Untyped> reason) {
  return reason ? word_for(untyped_words, bit_of(*reason)) : "";
}

std::string binary_place(const CodePlace& place) {
  if (place.binary.empty()) return {};
  return fmt::format("{}+{:#x}", file_name_of(place.binary), place.file_offset);
}

std::string describe_place(const CodePlace& place) {
  // Without line tables, srcline may be no more than "[kernel]".
  if (place.srcline.find_first_of(":+") != std::string_view::npos)
    return std::string(place.srcline);
  return place.binary.empty() ? fmt::format("{:#x}", place.ip) : binary_place(place);
}

std::vector<std::string> describe_time(const TimeReport& time) {
  const auto part = [&time](const Tally& tally) { return whole_percent(time.share(tally)); };
  std::vector<std::string> sentences{fmt::format(
      "Samples measure time, not access counts: {} of CPU time{}.", format_time(time.all.weight),
      time.user ? fmt::format(", {} user and {} kernel", part(*time.user), part(*time.kernel))
                : "")};
  if (!time.with_address) return sentences;
  std::string text = part(*time.with_address) + " has an address";
  if (time.less_certain && time.less_certain->samples != 0)
    text += fmt::format(" ({} less certain)", part(*time.less_certain));
  if (time.without_address->samples != 0)
    text += fmt::format("; {} has none", part(*time.without_address));
  const char* separator = ": ";
  for (const auto& [reason, tally] : time.reasons)
    text +=
        fmt::format("{}{} {}", std::exchange(separator, ", "), part(tally), recovery_name(reason));
  sentences.push_back(text + '.');
  return sentences;
}

}  // namespace addrtop
