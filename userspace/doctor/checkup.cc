#include "doctor/checkup.h"

#include <fmt/format.h>
#include <unistd.h>

#include "capture/bpf/kernel_support.h"
#include "doctor/own_thread_capture.h"
#include "events/trace_pmus.h"
#include "flow/etm_decoder.h"
#include "flow/pt_packets.h"
#include "system/privileges.h"

namespace addrtop {
namespace {

Finding unless(std::string subject, const std::optional<Error>& obstacle, std::string detail) {
  if (obstacle) return {std::move(subject), false, obstacle->what(), obstacle->fix()};
  return {std::move(subject), true, std::move(detail)};
}

std::optional<Error> obstacle_to_source(const SourceKind& source) {
  static u64 watched = 0;
  try {
    const OwnThreadCapture capture(source, &watched);
    return {};
  } catch (const Error& error) {
    return error;
  } catch (const std::system_error& error) {
    return failure(error.what(), "look for a reason in the kernel log");
  }
}

std::optional<Error> obstacle_to_uring(const Privileges& privileges) {
  try {
    rings::make_uring_loop();
    return {};
  } catch (const std::system_error& error) {
    return failure(explain_uring_failure(error.code().value(), privileges).what(),
                   "none is needed: addrtop uses epoll instead");
  }
}

std::vector<Finding> check_system() {
  const Privileges privileges = current_privileges();
  const bool has_btf = ::access("/sys/kernel/btf/vmlinux", R_OK) == 0;
  return {
      {"btf", has_btf,
       has_btf ? "the kernel describes its types" : "/sys/kernel/btf/vmlinux is missing",
       has_btf ? "" : "none is needed for the mmap path; the bpf path takes CONFIG_DEBUG_INFO_BTF"},
      unless("bpf", obstacle_to_bpf_path(), "this user may load programs"),
      unless("perf", obstacle_to_perf(privileges, false),
             fmt::format("this user may sample {} (perf_event_paranoid is {})",
                         may_watch_cpus(privileges) ? "every task" : "their own processes",
                         privileges.perf_event_paranoid.value_or(0))),
      unless("io_uring", obstacle_to_uring(privileges), "available"),
  };
}

Finding check_lead_up() {
  SourceRequest request;
  request.extra.lead_up = 1;
  try {
    const LiveSource planned(request, OwnThreadCapture::this_thread(), {}, {});
    return {
        "lead-up", true,
        fmt::format("with {}, --lead-up comes from {}", planned.plan().source->name,
                    planned.plan().uses(Driver::pt) ? "Intel PT" : "the CPU's stack of branches")};
  } catch (const Error& error) {
    return unless("lead-up", error, "");
  }
}

std::vector<Finding> check_traces() {
  const HardwareSupport hardware = probe_hardware();
  std::vector<Finding> findings;
  for (const TracePmu& pmu : trace_pmus) {
    const bool is_there = has_other_pmu(hardware, pmu.name);
    findings.push_back({std::string(pmu.name), is_there,
                        fmt::format("this host has {}{}", is_there ? "" : "no ", pmu.title),
                        is_there ? "" : "none is needed to read the files of a host that has it"});
  }
  findings.push_back(unless("libipt", flow::obstacle_to_pt(), "Intel PT can be decoded"));
  findings.push_back(unless("opencsd", flow::obstacle_to_etm(), "CoreSight traces can be decoded"));
  findings.push_back(check_lead_up());
  return findings;
}

}  // namespace

Checkup check_this_host() {
  const LiveSource planned({}, OwnThreadCapture::this_thread(), {}, {});
  const SourceChoice& automatic = planned.plan();
  Checkup checkup{check_system(),
                  {},
                  check_traces(),
                  std::string(automatic.source->name),
                  std::string(name_of(automatic.path))};
  for (const SourceKind* source : all_sources()) {
    checkup.sources.push_back(
        unless(std::string(source->name), obstacle_to_source(*source), std::string(source->help)));
  }
  return checkup;
}

}  // namespace addrtop
