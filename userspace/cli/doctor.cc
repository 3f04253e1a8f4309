#include <fmt/format.h>

#include "cli/flag_values.h"
#include "doctor/checkup.h"
#include "doctor/selftest.h"
#include "views/json_writer.h"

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

void append_json(JsonWriter& json, std::string_view key, const std::vector<Finding>& findings,
                 std::string_view works = "available") {
  json.open(key, '{');
  for (const Finding& finding : findings) {
    json.open(finding.subject, '{');
    json.add_boolean(works, finding.works);
    json.add_text("detail", finding.detail);
    json.add_text("fix", finding.fix);
    json.close('}');
  }
  json.close('}');
}

void append_csv(std::string& out, const std::vector<Finding>& findings) {
  for (const Finding& finding : findings) {
    out += fmt::format("{},{},", finding.subject, finding.works);
    append_csv_text(out, finding.detail);
    append_csv_text(out += ',', finding.fix);
    out += '\n';
  }
}

int run_doctor(const Options& options) {
  const HostFacts host = describe_host();
  const Checkup checkup = check_this_host();
  const auto verdicts =
      options.runs_selftest ? run_selftests(checkup.sources) : std::vector<Finding>{};
  Output output(STDOUT_FILENO);
  std::string& out = output.text();
  if (options.format == Format::json) {
    JsonWriter json(out);
    json.open({}, '{');
    json.add_text("kernel", host.kernel);
    json.add_text("auto", checkup.automatic_source);
    json.add_text("path", checkup.automatic_path);
    append_json(json, "system", checkup.system);
    append_json(json, "sources", checkup.sources);
    if (options.runs_selftest) append_json(json, "selftest", verdicts, "passed");
    json.close('}');
    out += '\n';
  } else if (options.format == Format::csv) {
    out += "subject,available,detail,fix\n";
    append_csv(out, checkup.system);
    append_csv(out, checkup.sources);
    append_csv(out, verdicts);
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
  if (options.runs_selftest && verdicts.empty()) {
    throw failure("no source works for this user, so nothing was tested",
                  "follow one of the fixes above");
  }
  return std::ranges::all_of(verdicts, &Finding::works) ? 0 : 1;
}

}  // namespace

Subcommand doctor_subcommand() {
  const Flag selftest{"--selftest", "", "Also check each source against accesses that are known",
                      [](Options& options, Text) { options.runs_selftest = true; }};
  return {"doctor",
          "Say what this host can do, and why not the rest",
          "  addrtop doctor\n"
          "  sudo addrtop doctor --selftest",
          {{"Options", {selftest, format_flag()}}},
          run_doctor};
}

}  // namespace addrtop::cli
