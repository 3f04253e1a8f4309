#include "top/batch_printer.h"

#include "model/units.h"
#include "views/report_view.h"
#include "views/row_members.h"
#include "views/summary.h"
#include "views/wording.h"

namespace addrtop::top {

BatchPrinter::BatchPrinter(const Setup& setup, const Format& format, const ProcessTable& processes,
                           Output& output)
    : setup_(setup), format_(format), processes_(processes), output_(output) {
  begin_report();
}

void BatchPrinter::begin_report() {
  constexpr std::size_t usual_rows = 20;
  const ReportRequest request{
      .grouping = setup_.grouping, .sort = setup_.sort, .top = setup_.top.value_or(usual_rows)};
  maker_.emplace(request, setup_.info, processes_).begin(setup_.info, {});
  introduced_.clear();
}

void BatchPrinter::on_samples(SampleBatch batch) {
  for (const Sample* sample : batch) {
    if (!introduced_.insert(sample->pid).second) continue;
    if (const auto name = processes_.process_name(*sample)) {
      maker_->on_process_event({.kind = ProcessEvent::Kind::rename,
                                .pid = sample->pid,
                                .tid = sample->pid,
                                .name = std::string(processes_.names().text(*name))});
    }
  }
  maker_->on_samples(batch);
}

void BatchPrinter::on_process_event(const ProcessEvent& event) {
  if (event.kind == ProcessEvent::Kind::usage) maker_->on_process_event(event);
}

void BatchPrinter::on_interval(const Interval& interval) {
  maker_->on_end(interval.outcome);
  const Report report = maker_->report();
  if (format_.is_text()) print_table(interval, report);
  if (format_.is_json()) print_json(interval, report);
  if (format_.is_rows()) print_flat(interval, report.ranking);
  output_.flush();
  is_first_ = false;
  begin_report();
}

void BatchPrinter::print_table(const Interval& interval, const Report& report) {
  std::string& out = output_.text();
  out += is_first_ ? "--- " : "\n--- ";
  if (interval.wall_start)
    out.append(calendar_.local_second(*interval.wall_start + interval.length)).append(", ");
  out +=
      fmt::format("the {} up to +{}", format_time(interval.length), format_time(interval.elapsed));
  if (interval.own_cpu) out += ", own CPU " + percent(*interval.own_cpu);
  out += '\n';
  print_report_table(report, output_);
  for (const std::string& warning : list_warnings(report.outcome))
    out.append("warning: ").append(printable(warning)).append("\n");
}

void BatchPrinter::add_times(MemberWriter& out, const Interval& interval) {
  out.add_number("time", interval.start);
  out.add_text("wall_time", interval.wall_start ? calendar_.iso(*interval.wall_start) : "");
  out.add_number("interval_ns", interval.length);
}

void BatchPrinter::print_json(const Interval& interval, const Report& report) {
  JsonWriter json(output_);
  json.open({}, '{');
  add_report_summary(json, report);
  add_times(json, interval);
  json.add_fraction("own_cpu", interval.own_cpu);
  json.add_boolean("counted_in_kernel", setup_.kernel_row_span.has_value());
  add_report_rows(json, report);
  json.close('}');
  output_.text() += '\n';
}

// All intervals make one table, so only the first has a heading.
void BatchPrinter::print_flat(const Interval& interval, const ReportTable& table) {
  const auto blank = is_first_ ? std::optional(blank_row_of(table)) : std::nullopt;
  print_rows(format_, output_, table.rows, blank, [&](MemberWriter& out, const ReportRow& row) {
    add_times(out, interval);
    add_ranked_row(out, table, row);
  });
}

}  // namespace addrtop::top
