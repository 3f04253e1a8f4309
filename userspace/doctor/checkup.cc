#include "doctor/checkup.h"

#include <fmt/format.h>
#include <unistd.h>

#include "capture/bpf/kernel_support.h"
#include "doctor/own_thread_capture.h"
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

}  // namespace

Checkup check_this_host() {
  const LiveSource planned({}, OwnThreadCapture::this_thread(), {}, {});
  const SourceChoice& automatic = planned.plan();
  Checkup checkup{check_system(),
                  {},
                  std::string(automatic.source->name),
                  std::string(name_of(automatic.path))};
  for (const SourceKind* source : all_sources()) {
    checkup.sources.push_back(
        unless(std::string(source->name), obstacle_to_source(*source), std::string(source->help)));
  }
  return checkup;
}

}  // namespace addrtop
