#include "views/sharing_wording.h"

#include <fmt/format.h>

#include "views/text_table.h"

namespace addrtop {
namespace {

constexpr std::size_t most_findings = 3;

// Only a field's name is sure to tell two offsets apart.
std::string describe_offset(const SharedOffset& offset, const SharedOffset* other,
                            bool is_pair = false) {
  std::string name = shorten_name(data_name(offset), name_width_in_prose);
  std::string byte = fmt::format("byte {} of its {}", offset.offset, is_pair ? "pair" : "line");
  if (name.empty()) return byte;
  if (other == nullptr || data_name(*other) != data_name(offset)) return name;
  return fmt::format("{} ({})", name, byte);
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

std::string count_lines(std::size_t count) {
  return fmt::format("{} line{}", count, count == 1 ? "" : "s");
}

}  // namespace

std::string_view data_name(const SharedOffset& offset) {
  if (!offset.has_named_object && !offset.accessed.type.empty()) return offset.accessed.member;
  return offset.field.empty() ? offset.object : offset.field;
}

const SharedOffset& hottest_offset(const SharingRow& row) {
  // The line's verdict is that of most of its offsets, so there is one.
  return *most_contended(row,
                         [&](const SharedOffset& offset) { return offset.verdict == row.verdict; });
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

std::string_view name_of(SharingStatus status) {
  constexpr std::array names{"found", "none", "one-cpu", "too-few-samples", "unknown-cpus"};
  return names.at(static_cast<std::size_t>(status));
}

std::string_view name_of(Verdict verdict) {
  return verdict == Verdict::false_sharing ? "false" : "true";
}

std::string describe_sharing(const SharingRow& row) {
  const SharedOffset& first = hottest_offset(row);
  if (row.verdict == Verdict::true_sharing) {
    const std::string processes =
        row.pids.size() > 1 ? fmt::format(" in {} processes", row.pids.size()) : "";
    return fmt::format("{} {}, truly shared by {} threads{}{}", whole_percent(row.share),
                       describe_offset(first, nullptr), row.threads.size(), processes,
                       describe_writer(first, nullptr));
  }
  const auto is_other = [&](const SharedOffset& offset) {
    const bool is_on_other_half = (2 * offset.offset < row.bytes) != (2 * first.offset < row.bytes);
    return &offset != &first && offset.meetings != 0 && (!row.is_pair || is_on_other_half);
  };
  const SharedOffset* second = most_contended(row, [&](const SharedOffset& offset) {
    return is_other(offset) && offset.tids != first.tids && first.writes + offset.writes != 0;
  });
  if (second == nullptr) second = most_contended(row, is_other);
  return fmt::format(
      "{} {}, falsely shared{}{}{}", whole_percent(row.share),
      describe_offset(first, second, row.is_pair),
      second != nullptr ? " with " + describe_offset(*second, &first, row.is_pair) : "",
      row.is_pair ? " across a pair of lines that Intel CPUs fetch together" : "",
      describe_writer(first, second));
}

std::string describe_status(const SharingReport& sharing) {
  const UndecidedLines& undecided = sharing.undecided;
  const std::string lines =
      fmt::format("{} that several threads use and one writes (the hottest has {} of the total)",
                  count_lines(undecided.count), percent(undecided.largest_share));
  constexpr std::string_view cure = "Record for longer, or raise -F.";
  switch (sharing.status) {
    case SharingStatus::found:
      if (undecided.count == 0) return {};
      return fmt::format("There are too few samples for a verdict on a further {}. {}", lines,
                         cure);
    case SharingStatus::too_few_samples:
      return fmt::format("Too few samples to tell whether threads share cache lines{}. {}",
                         undecided.count != 0 ? ", though they show " + lines : "", cure);
    case SharingStatus::unknown_cpus:
      return fmt::format(
          "These samples cannot tell whether threads ran on different CPUs, so there is no verdict "
          "on {}. Record with perf's --sample-cpu, or with addrtop.",
          lines);
    case SharingStatus::one_cpu:
      return "No sharing found: no two threads ran on different CPUs at the same time, so none "
             "could take a cache line from another.";
    case SharingStatus::none: break;
  }
  return "No sharing found: no samples show threads on different CPUs taking turns on a cache line "
         "while one writes. A longer recording or a higher rate can find rare writes.";
}

std::vector<const SharingRow*> costly_lines(const Report& report) {
  std::vector<const SharingRow*> lines;
  if (!report.sharing) return lines;
  for (const SharingRow& row : report.sharing->lines) {
    if (row.share >= least_share_of_finding && is_contended(row)) lines.push_back(&row);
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
