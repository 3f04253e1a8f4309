#include <fmt/format.h>

#include "cli/doctor_report.h"
#include "cli/flag_values.h"
#include "cli/messages.h"
#include "formats/output_file.h"

namespace addrtop::cli {
namespace {

void append_text(std::string& out, std::string_view title, const std::vector<Finding>& findings,
                 bool are_verdicts = false) {
  out += fmt::format("\n{}\n", title);
  const auto [good, bad] = are_verdicts ? std::pair{"pass", "FAIL"} : std::pair{"yes", "no"};
  for (const Finding& finding : findings) {
    out += fmt::format("  {:<12}{:<5}{}\n", finding.subject, finding.works ? good : bad,
                       printable(finding.detail));
    if (!finding.fix.empty()) out += fmt::format("{:19}fix: {}\n", "", printable(finding.fix));
  }
}

struct DoctorFlags {
  bool runs_selftest = false;
  std::optional<std::string> report_path;
};

// The verdicts stand without the report, so only a path that the user gave must be writable.
void save_report(const DoctorFlags& flags, const Checkup& checkup,
                 const std::vector<Trial>& trials) {
  const std::string path = flags.report_path.value_or("addrtop-selftest.json");
  try {
    write_selftest_report(path, checkup, trials);
    say(fmt::format("wrote {}, which has nothing of other processes; please send it to us", path));
  } catch (const Error& error) {
    if (flags.report_path) throw;
    say(as_warning(
        fmt::format("no report was written, since -o names no other place: {}", error.what())));
  }
}

int run_doctor(const Format& format, const DoctorFlags& flags) {
  const bool runs_selftest = flags.runs_selftest;
  if (flags.report_path && !runs_selftest)
    throw usage_error("-o names the self-test's report", "add --selftest");
  if (flags.report_path && is_standard_output(*flags.report_path))
    throw usage_error("standard output has the verdicts", "give -o a file");
  const HostFacts host = describe_host();
  const Checkup checkup = check_this_host();
  const auto trials = runs_selftest ? run_selftests(checkup.sources) : std::vector<Trial>{};
  std::vector<Finding> verdicts;
  std::ranges::transform(trials, std::back_inserter(verdicts), &Trial::verdict);
  Output output(STDOUT_FILENO);
  std::string& out = output.text();
  if (format.is_json()) {
    JsonWriter json(out);
    json.open({}, '{');
    json.add_text("kernel", host.kernel);
    add_checkup(json, checkup);
    if (runs_selftest) add_findings(json, "selftest", verdicts, "passed");
    json.close('}');
    out += '\n';
  } else if (format.is_rows()) {
    std::vector<Finding> all = checkup.system;
    for (const auto* more : {&checkup.sources, &checkup.traces, &std::as_const(verdicts)})
      all.insert(all.end(), more->begin(), more->end());
    print_rows(format, output, all, Finding{}, [](MemberWriter& cells, const Finding& finding) {
      cells.add_text("subject", finding.subject);
      add_finding(cells, finding, "available");
    });
  } else {
    append_printable(out,
                     fmt::format("Linux {} on {}, {} CPUs{}{}", host.kernel, host.arch, host.cpus,
                                 host.cpu_model.empty() ? "" : ": ", host.cpu_model));
    out += '\n';
    append_text(out, "System", checkup.system);
    append_text(out, "Sources", checkup.sources);
    append_text(out, "Processor traces", checkup.traces);
    if (!verdicts.empty()) append_text(out, "Self-test", verdicts, true);
    out += fmt::format(
        "\n--source auto chooses {}, on the {} path. 'addrtop report' needs none of this.\n",
        checkup.automatic_source, checkup.automatic_path);
  }
  output.flush();
  if (runs_selftest) save_report(flags, checkup, trials);
  if (runs_selftest && verdicts.empty()) {
    throw failure("no source works for this user, so nothing was tested",
                  "follow one of the fixes above");
  }
  return std::ranges::all_of(verdicts, &Finding::works) ? 0 : 1;
}

}  // namespace

Subcommand doctor_subcommand() {
  const auto flags = std::make_shared<DoctorFlags>();
  const Flag selftest{"--selftest", "", "Also check each source against accesses that are known",
                      [=](Options&, Text) { flags->runs_selftest = true; }};
  const Flag output{"-o,--output", "FILE",
                    "Where the self-test writes its report (addrtop-selftest.json)",
                    [=](Options&, Text text) { flags->report_path = text; }};
  return {"doctor",
          "Say what this host can do, and why not the rest",
          "  addrtop doctor\n"
          "  sudo addrtop doctor --selftest",
          {{"Options", {selftest, output, format_flag()}}},
          [=](const Options& options) { return run_doctor(options.format, *flags); }};
}

}  // namespace addrtop::cli
