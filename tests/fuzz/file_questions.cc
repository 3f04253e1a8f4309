#include "fuzz/file_questions.h"

#include <fcntl.h>

#include <nlohmann/json.hpp>

#include "cli/flags.h"
#include "cli/report_inputs.h"
#include "fuzz/target.h"
#include "html/html_report.h"
#include "support/process.h"
#include "views/report_view.h"

namespace fuzz {
namespace {

using namespace addrtop;
using Subject = ReportRequest::Subject;

struct ReportQuestion {
  const char* keys = "";
  const char* filter = nullptr;
  Subject subject = Subject::keys;
  SortBy sort = SortBy::samples;
  bool is_html = false;
};

constexpr auto report_questions = std::to_array<ReportQuestion>({
    {.keys = "object,function"},
    {.keys = "addr,pid", .sort = SortBy::latency},
    {.keys = "line,page,bucket,pagesize,mapping,field,node"},
    {.keys = "ip,srcline,caller,region,thread,comm,cgroup"},
    {.keys = "tid,cpu,op,level,fault,recovery,time,rank"},
    {.keys = "page", .filter = "latency > 20 || comm == main || mapping == heap || time < 1s"},
    {.keys = "object,function", .is_html = true},
    {.subject = Subject::sharing},
    {.subject = Subject::branches},
});

// Parsed once, since that takes longer than most inputs do.
const std::vector<cli::Invocation>& other_commands() {
  static const auto commands = [] {
    const std::string columns =
        "time,comm,object,function,latency,width,data_src,snoop,tlb,locked,event,phys_addr,"
        "instruction_latency,transaction,registers,branches,callchain";
    return std::vector{
        cli::parse_command_line({"trace", "-i", "-"}),
        cli::parse_command_line({"trace", "-i", "-", "--format", "json", "--fields", columns}),
        cli::parse_command_line({"export", "--format", "folded", "-o", "-"}),
        cli::parse_command_line({"export", "--format", "pprof", "-o", "-"}),
        cli::parse_command_line({"export", "--format", "perf", "-o", "-"})};
  }();
  return commands;
}

rings::UniqueFd filled_pipe(std::string_view bytes) {
  std::array<int, 2> ends{};
  require(::pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) == 0, "there is a pipe");
  const rings::UniqueFd writing(ends[1]);
  require(::write(ends[1], bytes.data(), bytes.size()) == std::ssize(bytes), "the pipe holds it");
  return rings::UniqueFd(ends[0]);
}

std::string printed(const std::function<void(const Report&, Output&)>& print,
                    const Report& report) {
  const rings::UniqueFd file = memory_file("");
  Output output(file.get());
  print(report, output);
  output.flush();
  return test::read_file(path_of(file));
}

void check_report(const Report& report, Subject subject) {
  const Totals& totals = report.outcome.totals;
  require(report.whole.samples == totals.kept, "every kept sample is ranked");
  require(totals.filtered <= ~totals.kept && totals.lost <= ~(totals.filtered + totals.kept),
          "the total does not wrap");
  require(report.outcome.complete || !report.outcome.warnings.empty(), "damage is explained");
  u64 in_rows = 0;
  for (const ReportRow& row : report.ranking.rows) in_rows += row.samples;
  require(subject != Subject::keys || in_rows == totals.kept, "the rows add up to what is kept");

  require(nlohmann::json::accept(printed(print_report_json, report)), "the JSON is well-formed");
  require(is_plain_text(printed(print_report_table, report)), "the table is text");
  cli::Options options;
  cli::format_flag().apply(options, "csv");
  const auto print_csv = [&](const Report& rows, Output& output) {
    print_report_rows(rows, options.format, output);
  };
  require(is_plain_text(printed(print_csv, report)), "the CSV is text");
}

Totals report_on(const std::string& path, const ReportQuestion& question) {
  cli::Options options;
  if (question.filter != nullptr) options.filter.expression = question.filter;
  cli::ReportInputs inputs(std::array{path}, options.filter);
  Fields keys;
  if (question.subject == Subject::keys)
    keys = inputs.info().aggregated ? inputs.info().aggregated->keys : parse_keys(question.keys);
  const Report report = inputs.read({.subject = question.subject,
                                     .grouping = cli::grouping_for(options, keys, inputs.info()),
                                     .sort = question.sort,
                                     .has_pictures = question.is_html});
  check_report(report, question.subject);
  if (question.is_html) html_report(report, inputs.maker().heat_map(), inputs.maker().call_tree());
  return report.outcome.totals;
}

}  // namespace

std::size_t question_count() { return report_questions.size() + other_commands().size(); }

std::optional<Totals> ask(u8 question, std::string_view file) {
  const rings::UniqueFd input =
      (question & through_pipe) != 0 ? filled_pipe(file) : memory_file(file);
  const std::size_t index = question % through_pipe % question_count();
  std::optional<Totals> totals;
  is_accepted([&] {
    if (index < report_questions.size()) {
      totals = report_on(path_of(input), report_questions[index]);
    } else {
      cli::Invocation command = other_commands()[index - report_questions.size()];
      command.options.inputs = {path_of(input)};
      command.run(command.options);
    }
  });
  return totals;
}

}  // namespace fuzz
