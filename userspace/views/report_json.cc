#include "model/units.h"
#include "views/report_view.h"
#include "views/row_members.h"
#include "views/summary.h"
#include "views/topic.h"

namespace addrtop {
namespace {

void add_histogram(JsonWriter& json, std::span<const BucketCount> buckets) {
  json.add_objects("histogram", buckets, [&](const BucketCount& count) {
    json.add_number("min", at_bucket_floor(count.bucket));
    json.add_number("max", at_bucket_floor(count.bucket + 1) - 1);
    json.add_number("samples", count.samples);
  });
}

void add_instructions(JsonWriter& json, std::string_view key,
                      std::span<const InstructionRow> rows) {
  json.add_objects(key, rows, [&](const InstructionRow& row) {
    json.add_number("pid", row.place.pid);
    add_place(json, &row.place);
    json.add_text("recovery", recovery_name(row.recovery));
    add_tally(json, row.tally, row.share);
  });
}

void add_members(JsonWriter& json, std::span<const MemberRow> members) {
  constexpr std::size_t members_of_row = 10;
  members = members.first(std::min(members.size(), members_of_row));
  json.add_objects("members", members, [&](const MemberRow& member) {
    add_accessed(json, member.hottest.accessed);
    json.add_text("hottest_srcline", member.hottest.srcline);
    add_tally(json, member.tally, member.share);
  });
}

void add_breakdown(JsonWriter& json, std::string_view key, const ReportTable& table) {
  json.add_objects(key, table.rows, [&](const ReportRow& row) {
    add_ranked_row(json, table, row);
    add_histogram(json, row.histogram);
  });
}

void add_time(JsonWriter& json, const TimeReport& time) {
  const auto add_part = [&](std::string_view key, const std::optional<Tally>& part) {
    if (!part) return json.add(key, {});
    json.open(key, '{');
    add_tally(json, *part, time.share(*part));
    json.close('}');
  };
  json.open("time_split", '{');
  add_part("user", time.user);
  add_part("kernel", time.kernel);
  add_part("with_address", time.with_address);
  add_part("less_certain", time.less_certain);
  add_part("no_address", time.without_address);
  json.add_objects("reasons", time.reasons, [&](const auto& reason) {
    json.add_text("recovery", recovery_name(reason.first));
    add_tally(json, reason.second, time.share(reason.second));
  });
  add_instructions(json, "no_address_instructions", time.unaddressed);
  json.add_objects("kernel_functions", time.kernel_functions, [&](const KernelRow& row) {
    json.add_text("function", row.function);
    json.add_text("caller", row.caller);
    add_tally(json, row.tally, time.share(row.tally));
  });
  json.close('}');
}

void add_totals(JsonWriter& json, const RunInfo& info, const Totals& totals) {
  json.open("totals", '{');
  json.add_number("seen", totals.seen());
  json.add_number("filtered", totals.filtered);
  json.add_number("kept", totals.kept);
  json.add_number("lost", totals.lost);
  json.close('}');
  const bool timed = info.latency_unit != LatencyUnit::none;
  json.add("filtered_latency_sum", timed ? number_cell(totals.filtered_latency_sum) : Cell{});
  json.add_number("skipped", totals.skipped);
  json.add_number("throttled_ns", totals.throttled_ns);
  json.add_number("lost_process_events", totals.lost_process_events);
  const bool knows_cpu_time = totals.target_cpu_ns != 0;
  json.add("target_cpu_ns", knows_cpu_time ? number_cell(totals.target_cpu_ns) : Cell{});
  json.add("unseen_cpu_ns", knows_cpu_time ? number_cell(totals.unseen_cpu_ns()) : Cell{});
}

void add_host(JsonWriter& json, const HostFacts& host) {
  json.open("host", '{');
  json.add_text("name", host.name);
  json.add_text("kernel", host.kernel);
  json.add_text("arch", host.arch);
  json.add_text("cpu_model", host.cpu_model);
  json.add("cpus", host.cpus != 0 ? number_cell(host.cpus) : Cell{});
  json.add_objects("caches", host.caches, [&](const CacheSize& cache) {
    json.add_number("level", cache.level);
    json.add_number("bytes", cache.bytes);
  });
  json.add_text("huge_page_mode", host.huge_page_mode);
  json.close('}');
}

}  // namespace

void add_report_summary(JsonWriter& json, const Report& report) {
  const RunInfo& info = report.info;
  json.add_text("source", info.source);
  json.add_text("path", info.path);
  json.add_text("latency_unit", name_of(info.latency_unit));
  json.add_boolean("complete", report.outcome.complete);
  add_totals(json, info, report.outcome.totals);
  json.add_text("replay_of", info.replay_of);
  json.add_text("target", info.target);
  json.add_texts("events", info.events);
  json.add_texts("filters", info.filters);
  json.add_text("hardware_filter", info.hardware_filter);
  add_host(json, info.host);
  json.add_texts("warnings", list_warnings(report.outcome));
  add_latency(json, report.latency);
  add_histogram(json, report.histogram);
  add_breakdown(json, "levels", report.levels);
  add_breakdown(json, "faults", report.faults);
  json.add_number("weight", report.whole.weight);
  json.add_number("span_ns", report.span);
  json.add_text("measures", measures_time(info) ? "time" : "events");
  if (report.ranks) {
    json.open("ranks", '{');
    json.add_number("count", report.ranks->count);
    add_rank_spread(json, report.ranks->whole);
    json.close('}');
  }
  if (report.time) add_time(json, *report.time);
  for (const Topic* topic : topics) topic->add_json(json, report);
  add_advice(json, list_advice(report));
}

void add_report_rows(JsonWriter& json, const Report& report) {
  json.add_number("row_count", report.row_count);
  if (topic_of(report.subject) != nullptr) return;
  if (report.branches) {
    return json.add_objects("rows", *report.branches,
                            [&](const BranchRow& row) { add_branch_row(json, row); });
  }
  json.add_objects("rows", report.ranking.rows, [&](const ReportRow& row) {
    add_ranked_row(json, report.ranking, row);
    if (!report.ranking.has_details) return;
    add_instructions(json, "code", row.code);
    add_members(json, row.members);
  });
}

void print_report_json(const Report& report, Output& output) {
  JsonWriter json(output);
  json.open({}, '{');
  add_report_summary(json, report);
  add_report_rows(json, report);
  json.close('}');
  output.text() += '\n';
}

}  // namespace addrtop
