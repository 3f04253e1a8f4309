#include "views/layout_wording.h"

#include <fmt/format.h>

#include "model/units.h"
#include "views/text_table.h"
#include "views/wording.h"

namespace addrtop {
namespace {

using layout::Proposal;

std::string list_fields(std::span<const std::string> names) {
  constexpr std::size_t most = 5;
  if (names.empty()) return "the hot members";
  if (names.size() == 1) return names[0];
  const std::size_t first = std::min(most, names.size()) - 1;
  return fmt::format(
      "{} and {}", fmt::join(names.first(first), ", "),
      names.size() > most ? fmt::format("{} more", names.size() - first) : names.back());
}

std::string describe_size_change(u64 before, u64 after) {
  if (before == after) return fmt::format("The size stays {} bytes.", before);
  return fmt::format("The size goes from {} to {} bytes.", before, after);
}

bool saves_many_lines(const Proposal& proposal) {
  return proposal.lines_after <=
         std::min(proposal.lines_before - 0.5, 0.75 * proposal.lines_before);
}

bool is_worth_advice(const TypeLayout& type, const Proposal& proposal) {
  if (!type.outgrows_cache || proposal.kind == Proposal::Kind::pad) return false;
  const bool is_much_smaller = 4 * proposal.record.size <= 3 * type.record.size;
  return proposal.kind == Proposal::Kind::split || saves_many_lines(proposal) ||
         (is_much_smaller && type.is_packed);
}

}  // namespace

std::string_view name_of(Proposal::Kind kind) {
  constexpr std::array kinds{AdviceKind::reorder, AdviceKind::split, AdviceKind::pad};
  return name_of(kinds.at(static_cast<std::size_t>(kind)));
}

u64 hole_after(const layout::Record& record, std::size_t field) {
  if (record.hides_bytes) return 0;
  u64 used = 0;
  for (std::size_t earlier = 0; earlier <= field; ++earlier)
    used = std::max(used, record.fields[earlier].end());
  const u64 next =
      field + 1 < record.fields.size() ? record.fields[field + 1].start() : record.size;
  return next - std::min(next, used);
}

std::string describe_layout(const TypeLayout& type) {
  const layout::Record& record = type.record;
  u64 unused = 0;
  for (std::size_t field = 0; field < record.fields.size(); ++field)
    unused += hole_after(record, field);
  return fmt::format("{}{}: {} bytes{}", type.name,
                     record.declared_at.empty() ? "" : fmt::format(" ({})", record.declared_at),
                     format_count(record.size),
                     unused == 0 ? "" : fmt::format(", {} of them in holes", unused));
}

std::string describe_proposal(const TypeLayout& type, const Proposal& proposal) {
  const std::string name = shorten_name(type.name, name_width_in_prose);
  const std::string fields = list_fields(proposal.moved);
  const std::string sizes = describe_size_change(type.record.size, proposal.record.size);
  const std::string lines = fmt::format("{:.1f} cache lines instead of {:.1f}",
                                        proposal.lines_after, proposal.lines_before);
  if (proposal.kind == Proposal::Kind::split) {
    return fmt::format(
        "Keep only {} in {}, and move the other members to a second array with the same indexes. "
        "A walk through the objects would touch about {} for each. {}",
        fields, name, lines, sizes);
  }
  std::string change = fmt::format("Put {} of {} next to each other.", fields, name);
  if (proposal.kind == Proposal::Kind::pad) {
    change = fmt::format(
        "Threads share the lines of {} falsely. Start {} at a multiple of {} bytes.", name,
        proposal.moved.empty() ? "each object" : fields, proposal.record.alignment);
  } else if (!saves_many_lines(proposal) && proposal.record.size < type.record.size) {
    change = fmt::format("Order the members of {} so that they leave fewer holes.", name);
  }
  const bool parts_threads = proposal.kind == Proposal::Kind::pad;
  return fmt::format("{} A use of an object would touch about {}{}. {}", change, lines,
                     parts_threads ? ", but no longer wait for other threads' members" : "", sizes);
}

std::vector<std::string> source_of(const Proposal& proposal) {
  std::vector<std::string> lines = layout::source_of(proposal.record);
  const auto has_reference = [](const std::string& line) {
    return line.find('&') != std::string::npos;
  };
  if (proposal.record.is_instance) {
    lines.insert(lines.begin(), "// This is one instance: keep the type's own parameters.");
  } else if (proposal.record.language == layout::Language::rust &&
             std::ranges::any_of(lines, has_reference)) {
    lines.insert(lines.begin(), "// DWARF has no lifetimes: keep yours.");
  }
  if (proposal.cold_part)
    std::ranges::move(layout::source_of(*proposal.cold_part), std::back_inserter(lines));
  return lines;
}

std::string describe_prospects(const TypeLayout& type, const Report& report) {
  if (source_of(report.info).measure == Measure::faults)
    return "No other layout is proposed, since page faults say nothing about cache lines.";
  if (!type.record.fixed_because.empty())
    return fmt::format("No other layout is proposed, since {}.", type.record.fixed_because);
  if (type.proposals.empty()) return "No other layout would touch noticeably fewer cache lines.";
  if (type.outgrows_cache || type.proposals[0].kind == Proposal::Kind::pad) return {};
  return "The samples do not show that these objects outgrow the L2 cache, so expect little gain.";
}

std::string explain_lack_of_layouts(const LayoutReport& layouts) {
  constexpr std::string_view lack = "No sample falls on a struct or class of the program's own.";
  if (layouts.share_without_dwarf == 0)
    return fmt::format("{} --by type,untyped tells what they fall on.", lack);
  return fmt::format(
      "{} {} of the samples are in code without DWARF: build with -g, or install its debug "
      "package.",
      lack, whole_percent(layouts.share_without_dwarf));
}

std::string point_to_layout(std::string_view type) {
  const bool is_plain = type.find_first_of(" <>*&()[]{};$") == std::string_view::npos;
  return fmt::format("addrtop report --layout {1}{0}{1} draws the type.", type,
                     is_plain ? "" : "'");
}

void advise_on_layouts(const Report& report, std::vector<Advice>& advice) {
  if (!report.layouts) return;
  for (const TypeLayout& type : report.layouts->types) {
    bool has_advice = false;
    for (const Proposal& proposal : type.proposals) {
      if (!is_worth_advice(type, proposal)) continue;
      std::string text = describe_proposal(type, proposal);
      if (std::exchange(has_advice, true)) text += " This takes the place of reordering it.";
      if (report.subject != ReportRequest::Subject::layouts)
        text += " " + point_to_layout(type.name);
      const AdviceKind kind =
          proposal.kind == Proposal::Kind::split ? AdviceKind::split : AdviceKind::reorder;
      advice.push_back({kind, std::string(type.name), type.share, std::move(text)});
    }
  }
}

}  // namespace addrtop
