// The working set of each process, in each format.
#include <fmt/format.h>

#include "analysis/pages/working_set_report.h"
#include "model/units.h"
#include "views/estimate_text.h"
#include "views/page_advice.h"
#include "views/row_members.h"
#include "views/topic.h"

namespace addrtop {
namespace {

void add_working_set_line(TextTable& table, const WorkingSet& set) {
  table.add_cell(percent(set.share));
  table.add_cell(format_count(set.addressed));
  if (!set.input.empty()) table.add_name(set.input);
  table.add_name(fmt::format("{} {}", set.pid, set.name));
  for (std::size_t i = 0; i < working_set_shares.size(); ++i)
    table.add_cell(set.footprint ? describe_estimate(set.sizes[i]) : "-");
  table.add_cell(set.footprint ? describe_estimate(set.footprint->pages) : "-");
  table.add_cell(set.footprint ? fmt::format("{} to {}", rough_size(set.footprint->pages.low),
                                             rough_size(set.footprint->pages.high))
                               : "");
  table.add_cell(set.resident ? rough_size(*set.resident) : "-");
  table.add_cell(set.share_on_huge_pages ? whole_percent(*set.share_on_huge_pages) : "-");
}

std::string describe_caches(const HostFacts& host) {
  std::vector<std::string> caches;
  for (const CacheSize& cache : host.caches)
    caches.push_back(fmt::format("L{} {}", cache.level, rough_size(cache.bytes)));
  return caches.empty() ? "" : fmt::format(" The host's caches: {}.", fmt::join(caches, ", "));
}

void append_working_sets(std::string& out, const Report& report) {
  const std::vector<WorkingSet>& sets = *report.working_set->processes;
  out += '\n';
  if (sets.empty())
    return append_paragraph(out, "No sample has an address in the memory of a process.");
  out += ranking_title(report, "Working sets, ranked", sets.size()) + '\n';
  TextTable table;
  table.add_columns(Column::right, {"SHARE", "SAMPLES"});
  if (!sets[0].input.empty()) table.add_columns(Column::name, {"INPUT"});
  table.add_columns(Column::name, {"PROCESS"});
  table.add_columns(Column::right, {"50%", "90%", "99%", "FOOTPRINT"});
  table.add_columns(Column::spare, {"BETWEEN"});
  table.add_columns(Column::right, {"RESIDENT", "HUGE"});
  for (const WorkingSet& set : sets) add_working_set_line(table, set);
  table.append_to(out);
  out += '\n';
  const bool are_faults = source_of(report.info).measure == Measure::faults;
  append_paragraph(
      out, fmt::format("Each size estimates the hottest pages that take so much of a process's {}; "
                       "~ marks a rough one. HUGE is the share on huge pages.{}",
                       are_faults ? "faults, which miss the memory that was there before"
                                  : "samples with an address",
                       describe_caches(report.info.host)));
  for (const WorkingSet& set : sets) {
    if (!set.lacks_most_addresses) continue;
    append_paragraph(out,
                     fmt::format("Process {} has no sizes, since most of its sampled accesses lack "
                                 "an address; --by recovery,srcline tells which.",
                                 set.pid));
  }
  if (std::ranges::any_of(sets, [](const WorkingSet& set) {
        return !set.footprint && !set.lacks_most_addresses;
      })) {
    append_paragraph(out,
                     "A process without sizes has too few samples. Record for longer, or raise the "
                     "rate with -F.");
  }
}

void add_working_set(MemberWriter& out, const WorkingSet& set, bool has_inputs) {
  static constexpr std::array<std::array<std::string_view, 3>, working_set_shares.size()> keys{{
      {"bytes_50", "bytes_50_low", "bytes_50_high"},
      {"bytes_90", "bytes_90_low", "bytes_90_high"},
      {"bytes_99", "bytes_99_low", "bytes_99_high"},
  }};
  if (has_inputs) out.add_text("input", set.input);
  out.add_number("pid", set.pid);
  out.add_text("comm", set.name);
  add_tally(out, set.tally, set.share);
  out.add_number("samples_with_address", set.addressed);
  for (std::size_t i = 0; i < keys.size(); ++i)
    add_estimate(out, keys[i], set.footprint ? &set.sizes[i] : nullptr);
  add_footprint(out, set.footprint);
  out.add_number("resident", set.resident);
  out.add_fraction("huge_page_share", set.share_on_huge_pages);
}

void print_working_set_rows(const Report& report, const Format& format, Output& output) {
  const std::vector<WorkingSet>& sets = *report.working_set->processes;
  const bool has_inputs = !sets.empty() && !sets[0].input.empty();
  print_rows(format, output, sets, WorkingSet{}, [=](MemberWriter& out, const WorkingSet& set) {
    add_working_set(out, set, has_inputs);
  });
}

void add_working_set_json(JsonWriter& json, const Report& report) {
  if (!report.working_set || !report.working_set->processes) return;
  const bool is_subject = report.subject == ReportRequest::Subject::working_set;
  json.add_objects(is_subject ? "rows" : "working_sets", *report.working_set->processes,
                   [&](const WorkingSet& set) {
                     add_working_set(json, set, !set.input.empty());
                     json.add_objects("curve", set.curve, [&](const WorkingSet::Point& point) {
                       json.add_number("bytes", point.bytes);
                       json.add_fraction("share", point.share);
                     });
                   });
}

}  // namespace

const Topic working_set_topic{.subject = ReportRequest::Subject::working_set,
                              .append_text = append_working_sets,
                              .print_rows = print_working_set_rows,
                              .add_json = add_working_set_json,
                              .advise = advise_on_pages};

}  // namespace addrtop
