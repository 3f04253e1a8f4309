#include <fmt/format.h>

#include "cli/flag_values.h"
#include "doctor/checkup.h"
#include "views/json_writer.h"

namespace addrtop::cli {
namespace {

void add_finding(MemberWriter& out, const Finding& finding, std::string_view works) {
  out.add_boolean(works, finding.works);
  out.add_text("detail", finding.detail);
  out.add_text("fix", finding.fix);
}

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

void append_json(JsonWriter& json, std::string_view key, const std::vector<Finding>& findings,
                 std::string_view works = "available") {
  json.open(key, '{');
  for (const Finding& finding : findings) {
    json.open(finding.subject, '{');
    add_finding(json, finding, works);
    json.close('}');
  }
  json.close('}');
}

int run_doctor(const Format& format, bool runs_selftest) {
  const HostFacts host = describe_host();
  const Checkup checkup = check_this_host();
  const auto verdicts = runs_selftest ? run_selftests(checkup.sources) : std::vector<Finding>{};
  Output output(STDOUT_FILENO);
  std::string& out = output.text();
  if (format.is_json()) {
    JsonWriter json(out);
    json.open({}, '{');
    json.add_text("kernel", host.kernel);
    json.add_text("auto", checkup.automatic_source);
    json.add_text("path", checkup.automatic_path);
    append_json(json, "system", checkup.system);
    append_json(json, "sources", checkup.sources);
    if (runs_selftest) append_json(json, "selftest", verdicts, "passed");
    json.close('}');
    out += '\n';
  } else if (format.is_rows()) {
    std::vector<Finding> all = checkup.system;
    for (const auto* more : {&checkup.sources, &verdicts})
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
    if (!verdicts.empty()) append_text(out, "Self-test", verdicts, true);
    out += fmt::format(
        "\n--source auto chooses {}, on the {} path. 'addrtop report' needs none of this.\n",
        checkup.automatic_source, checkup.automatic_path);
  }
  output.flush();
  if (runs_selftest && verdicts.empty()) {
    throw failure("no source works for this user, so nothing was tested",
                  "follow one of the fixes above");
  }
  return std::ranges::all_of(verdicts, &Finding::works) ? 0 : 1;
}

}  // namespace

Subcommand doctor_subcommand() {
  const auto runs_selftest = std::make_shared<bool>(false);
  const Flag selftest{"--selftest", "", "Also check each source against accesses that are known",
                      [=](Options&, Text) { *runs_selftest = true; }};
  return {"doctor",
          "Say what this host can do, and why not the rest",
          "  addrtop doctor\n"
          "  sudo addrtop doctor --selftest",
          {{"Options", {selftest, format_flag()}}},
          [=](const Options& options) { return run_doctor(options.format, *runs_selftest); }};
}

}  // namespace addrtop::cli
