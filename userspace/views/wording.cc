#include "views/wording.h"

#include <fmt/format.h>

#include "model/text.h"
#include "model/units.h"
#include "model/vocabulary.h"
#include "views/text_table.h"

namespace addrtop {
namespace {

constexpr std::size_t most_findings = 3;
constexpr std::size_t name_width_in_prose = 48;

std::string whole_percent(double share) {
  if (share > 0 && share < 0.005) return "<1%";
  return fmt::format("{:.0f}%", 100 * share);
}

std::string_view data_name(const SharedOffset& offset) {
  if (!offset.has_named_object && !offset.accessed.type.empty()) return offset.accessed.member;
  return offset.field.empty() ? offset.object : offset.field;
}

// Only a field's name is sure to tell two offsets apart.
std::string describe_offset(const SharedOffset& offset, const SharedOffset* other) {
  std::string name = shorten_name(data_name(offset), name_width_in_prose);
  if (name.empty()) return fmt::format("byte {} of its line", offset.offset);
  if (other == nullptr || data_name(*other) != data_name(offset)) return name;
  return fmt::format("{} (byte {} of its line)", name, offset.offset);
}

// Of those that `is_wanted`; null if none is.
template <typename Predicate>
const SharedOffset* most_contended(const SharingRow& row, Predicate is_wanted) {
  const SharedOffset* best = nullptr;
  for (const SharedOffset& offset : row.offsets) {
    if (is_wanted(offset) && (best == nullptr || offset.samples > best->samples)) best = &offset;
  }
  return best;
}

std::string describe_access(std::string_view verb, const CodePlace& place) {
  const std::string by =
      place.function.empty() ? "" : " by " + shorten_name(place.function, name_width_in_prose);
  return fmt::format(", {}{} at {}", verb, by,
                     shorten_name(describe_place(place), name_width_in_prose));
}

std::string describe_writer(const SharedOffset& first, const SharedOffset* second) {
  for (const SharedOffset* offset : {&first, second}) {
    if (offset == nullptr || offset->code.empty()) continue;
    const SharingCode& code = *std::ranges::max_element(offset->code, {}, &SharingCode::writes);
    if (code.writes != 0)
      return describe_access(offset == second ? "which is written" : "written", code.place);
  }
  return first.code.empty() ? "" : describe_access("read", first.code.front().place);
}

}  // namespace

std::string percent(double share) { return fmt::format("{:.1f}%", 100 * share); }

std::string_view name_of(Verdict verdict) {
  return verdict == Verdict::false_sharing ? "false" : "true";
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

std::string describe_sharing(const SharingRow& row) {
  // The line's verdict is that of most of its offsets, so there is one.
  const SharedOffset& first = *most_contended(
      row, [&](const SharedOffset& offset) { return offset.verdict == row.verdict; });
  if (row.verdict == Verdict::true_sharing) {
    const std::string processes =
        row.pids.size() > 1 ? fmt::format(" in {} processes", row.pids.size()) : "";
    return fmt::format("{} {}, truly shared by {} threads{}{}", whole_percent(row.share),
                       describe_offset(first, nullptr), row.threads.size(), processes,
                       describe_writer(first, nullptr));
  }
  const auto is_other = [&](const SharedOffset& offset) {
    return &offset != &first && offset.meetings != 0;
  };
  const SharedOffset* second = most_contended(row, [&](const SharedOffset& offset) {
    return is_other(offset) && offset.tids != first.tids && first.writes + offset.writes != 0;
  });
  if (second == nullptr) second = most_contended(row, is_other);
  return fmt::format("{} {}, falsely shared{}{}", whole_percent(row.share),
                     describe_offset(first, second),
                     second != nullptr ? " with " + describe_offset(*second, &first) : "",
                     describe_writer(first, second));
}

std::vector<const SharingRow*> costly_lines(const Report& report) {
  std::vector<const SharingRow*> lines;
  if (!report.sharing) return lines;
  for (const SharingRow& row : *report.sharing) {
    if (row.share >= 0.01 && is_contended(row)) lines.push_back(&row);
  }
  keep_first(lines, most_findings);
  return lines;
}

std::vector<std::string> list_findings(const Report& report) {
  std::vector<std::string> findings;
  for (const SharingRow* row : costly_lines(report)) findings.push_back(describe_sharing(*row));
  return findings;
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
