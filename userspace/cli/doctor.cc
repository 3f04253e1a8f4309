#include <fmt/format.h>

#include "capture/checkup.h"
#include "cli/options.h"
#include "views/json_writer.h"

namespace addrtop::cli {
namespace {

void append_text(std::string& out, std::string_view title, const std::vector<Finding>& findings) {
  out += fmt::format("\n{}\n", title);
  for (const Finding& finding : findings) {
    out += fmt::format("  {:<9}{:<5}{}\n", finding.subject, finding.works ? "yes" : "no",
                       printable(finding.detail));
    if (!finding.fix.empty()) out += fmt::format("{:16}fix: {}\n", "", printable(finding.fix));
  }
}

void append_json(JsonWriter& json, std::string_view key, const std::vector<Finding>& findings) {
  json.open(key, '{');
  for (const Finding& finding : findings) {
    json.open(finding.subject, '{');
    json.add_boolean("available", finding.works);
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

}  // namespace

int run_doctor(const Options& options) {
  const HostFacts host = describe_host();
  const Checkup checkup = check_this_host();
  Output output(STDOUT_FILENO);
  std::string& out = output.text();
  if (options.format == Format::json) {
    JsonWriter json(out);
    json.open({}, '{');
    json.add_text("kernel", host.kernel);
    json.add_text("auto", checkup.automatic_source);
    append_json(json, "system", checkup.system);
    append_json(json, "sources", checkup.sources);
    json.close('}');
    out += '\n';
  } else if (options.format == Format::csv) {
    out += "subject,available,detail,fix\n";
    append_csv(out, checkup.system);
    append_csv(out, checkup.sources);
  } else {
    append_printable(out,
                     fmt::format("Linux {} on {}, {} CPUs{}{}", host.kernel, host.arch, host.cpus,
                                 host.cpu_model.empty() ? "" : ": ", host.cpu_model));
    out += '\n';
    append_text(out, "System", checkup.system);
    append_text(out, "Sources", checkup.sources);
    out += fmt::format("\n--source auto chooses {}. 'addrtop report' needs none of this.\n",
                       checkup.automatic_source);
  }
  output.flush();
  return 0;
}

}  // namespace addrtop::cli
