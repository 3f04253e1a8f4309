#include "views/sharing_wording.h"

#include <fmt/format.h>

#include "views/text_table.h"

namespace addrtop {
namespace {

constexpr std::size_t most_findings = 3;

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

std::string_view name_of(Verdict verdict) {
  return verdict == Verdict::false_sharing ? "false" : "true";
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
  for (const SharingRow& row : report.sharing->lines) {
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

void append_findings(std::string& out, const Report& report) {
  const std::vector<const SharingRow*> rows = costly_lines(report);
  if (rows.empty()) return;
  bool lacks_names = false;
  for (const SharingRow* row : rows) {
    append_paragraph(out, describe_sharing(*row));
    for (const SharedOffset& offset : row->offsets)
      lacks_names |= offset.meetings != 0 && offset.accessed.type.empty() &&
                     (offset.object == "[heap]" || offset.object == "[anon]");
  }
  out += "(addrtop report --sharing shows the offsets and threads)\n";
  if (lacks_names)
    out += "(addrtop record --allocs --allocs-min 1 names heap blocks, the small ones too)\n";
  out += '\n';
}

}  // namespace addrtop
