#include "cli/doctor_report.h"

#include <fmt/format.h>

#include <set>

#include "events/hardware.h"
#include "formats/bytes.h"
#include "formats/output_file.h"
#include "system/host.h"
#include "system/system_files.h"

namespace addrtop::cli {
namespace {

std::string hex_digits_of(Bytes bytes) {
  return fmt::format(
      "{:02x}", fmt::join(std::span(reinterpret_cast<const u8*>(bytes.data()), bytes.size()), ""));
}

void add_tested_host(JsonWriter& json, const HardwareSupport& hardware) {
  const HostFacts host = describe_host();
  json.open("host", '{');
  json.add_text("kernel", host.kernel);
  json.add_text("arch", host.arch);
  json.add_text("cpu_model", host.cpu_model);
  json.add_number("cpus", host.cpus);
  json.add_number("nodes", host.node_cpus.size());
  json.add_number("page_size", host.page_size);
  json.add_boolean("virtual_machine", hardware.in_virtual_machine);
  const std::string cpuinfo = cpu_description("/");
  for (const char* key : {"vendor_id", "cpu family", "model", "stepping", "microcode"}) {
    if (const std::string value = value_of_key(cpuinfo, key); !value.empty())
      json.add_text(key, value);
  }
  std::vector<std::string> midrs;
  for (const u64 midr : std::set(hardware.midrs.begin(), hardware.midrs.end()))
    midrs.push_back(fmt::format("{:#x}", midr));
  json.add_texts("midrs", midrs);
  json.close('}');
}

void add_tested_pmu(JsonWriter& json, const Pmu& pmu) {
  json.add_text("name", pmu.name);
  json.add_number("type", pmu.type);
  json.add_numbers("cpus", pmu.cpus);
  for (const auto& [folder, files] :
       {std::pair{"format", &pmu.formats}, {"events", &pmu.events}, {"caps", &pmu.caps}}) {
    std::vector<std::string> lines;
    for (const auto& [name, text] : *files) lines.push_back(fmt::format("{} {}", name, text));
    json.add_texts(folder, lines);
  }
}

void add_tested_event(JsonWriter& json, const EventSpec& event) {
  const perf_event_attr& attr = event.attr;
  json.add_text("name", event.name);
  json.add_number("type", attr.type);
  for (const auto& [name, value] :
       std::initializer_list<std::pair<const char*, u64>>{{"config", attr.config},
                                                          {"config1", attr.config1},
                                                          {"config2", attr.config2},
                                                          {"sample_type", attr.sample_type}})
    json.add_text(name, fmt::format("{:#x}", value));
  json.add_number(attr.freq != 0 ? "sample_freq" : "sample_period", attr.sample_period);
  json.add_number("precise_ip", attr.precise_ip);
  json.add_text("attr", hex_digits_of(std::as_bytes(std::span(&attr, 1))));
}

}  // namespace

void add_finding(MemberWriter& out, const Finding& finding, std::string_view works) {
  out.add_boolean(works, finding.works);
  out.add_text("detail", finding.detail);
  out.add_text("fix", finding.fix);
}

void add_findings(JsonWriter& json, std::string_view key, const std::vector<Finding>& findings,
                  std::string_view works) {
  json.open(key, '{');
  for (const Finding& finding : findings) {
    json.open(finding.subject, '{');
    add_finding(json, finding, works);
    json.close('}');
  }
  json.close('}');
}

void add_checkup(JsonWriter& json, const Checkup& checkup) {
  json.add_text("auto", checkup.automatic_source);
  json.add_text("path", checkup.automatic_path);
  add_findings(json, "system", checkup.system);
  add_findings(json, "sources", checkup.sources);
  add_findings(json, "traces", checkup.traces);
}

void write_selftest_report(const std::string& path, const Checkup& checkup,
                           const std::vector<Trial>& trials) {
  OutputFile file(path);
  Output output(file.fd());
  JsonWriter json(output);
  const HardwareSupport hardware = probe_hardware();
  json.open({}, '{');
  json.add_text("addrtop", ADDRTOP_VERSION);
  add_tested_host(json, hardware);
  json.add_objects("pmus", hardware.pmus, [&](const Pmu& pmu) { add_tested_pmu(json, pmu); });
  add_checkup(json, checkup);
  json.add_objects("trials", trials, [&](const Trial& trial) {
    json.add_text("subject", trial.verdict.subject);
    add_finding(json, trial.verdict, "passed");
    json.add_objects("events", trial.events,
                     [&](const EventSpec& event) { add_tested_event(json, event); });
    if (!trial.recording.empty())
      json.add_text("recording", hex_digits_of(std::as_bytes(std::span(trial.recording))));
  });
  json.close('}');
  output.text() += '\n';
  output.flush();
  file.publish();
}

}  // namespace addrtop::cli
