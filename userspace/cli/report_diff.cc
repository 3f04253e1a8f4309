#include "cli/report_diff.h"

#include "cli/messages.h"
#include "cli/report_destination.h"
#include "cli/report_flags.h"
#include "views/report_view.h"
#include "views/summary.h"

namespace addrtop::cli {

FlagGroup diff_flags(const std::shared_ptr<DiffFlags>& flags) {
  return {"Comparing",
          {{"--diff", "OLD NEW", "Show what got hotter and colder between two files",
            [flags](Options&, Text text) { flags->compared.push_back(text); }, true}}};
}

int compare_files(const Options& options, const ReportFlags& flags) {
  const std::span<const std::string> paths = flags.diff.compared;
  if (options.format.is_page())
    throw usage_error("--diff does not go with --format html", "drop one of them");
  if (paths.size() != 2)
    throw usage_error("--diff compares two files", "name them, as in: --diff old.data new.data");
  ReportInputs before(paths.first(1), options.filter);
  ReportInputs after(paths.last(1), options.filter);
  ReportRequest request =
      request_for(options, flags, before.info().aggregated ? before.info() : after.info());
  for (const Field key : request.grouping.keys) {
    if (!is_local_to_run(key) && key != Field::time) continue;
    throw usage_error(
        fmt::format("--diff compares by name, and the key {} means something only within one run",
                    name_of(key)),
        "use keys such as object, member, function, srcline, mapping or comm");
  }
  Destination destination(options.format, flags.output, paths);
  const std::size_t top = std::exchange(request.top, 0);
  const Report old_report = before.read(request);
  const Report new_report = after.read(request);
  print_diff(diff_of(old_report, new_report, top), options.format, destination.output());
  destination.finish();
  for (const Report* report : {&old_report, &new_report}) {
    const std::string& path = paths[report == &old_report ? 0 : 1];
    if (options.format.is_rows()) {
      say(fmt::format("{}: {}, {}", path, describe_source(report->info),
                      describe_totals(report->outcome.totals)));
    }
    for (const std::string& warning : list_warnings(report->outcome))
      say(as_warning(fmt::format("{}: {}", path, warning)));
  }
  return 0;
}

}  // namespace addrtop::cli
