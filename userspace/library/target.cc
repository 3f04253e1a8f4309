#include "library/target.h"

#include <fmt/format.h>
#include <unistd.h>

#include "library/boundary.h"

namespace addrtop::library {
namespace {

std::vector<u32> sorted_ids(const addrtop_target& target) {
  if (target.id_count == 0) return {};
  std::vector<u32> ids(&required(target.ids, "the target's array of ids"),
                       target.ids + target.id_count);
  std::ranges::sort(ids);
  ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
  // To the kernel, 0 and -1 would mean the caller and everyone.
  if (target.kind != ADDRTOP_TARGET_CPUS && (ids.front() == 0 || ids.back() > 0x7fffffff)) {
    throw usage_error("one of the target's ids is no thread or process id",
                      "give numbers from gettid() or getpid(), or none for the caller");
  }
  return ids;
}

counting::Scope checked_scope(const TargetRequest& request) {
  try {
    return {Target(request)};
  } catch (const Error& error) {
    throw failure(Reason::not_found, error.what(),
                  "name processes that are running, or CPUs that are online");
  }
}

}  // namespace

counting::Scope scope_of(const addrtop_target* given) {
  const addrtop_target target = given != nullptr ? copy_in(given, "the target") : addrtop_target{};
  std::vector<u32> ids = sorted_ids(target);
  TargetRequest request;
  switch (target.kind) {
    case ADDRTOP_TARGET_THREADS:
      if (ids.empty()) ids.push_back(static_cast<u32>(::gettid()));
      return {.threads = ids};
    case ADDRTOP_TARGET_PROCESSES:
      if (ids.empty()) ids.push_back(static_cast<u32>(::getpid()));
      request.pids = ids;
      return checked_scope(request);
    case ADDRTOP_TARGET_CPUS:
      request.all = true;
      request.cpus = ids;
      return checked_scope(request);
    default:
      throw usage_error(fmt::format("{} is no kind of target", target.kind),
                        "use one of the ADDRTOP_TARGET_ values");
  }
}

}  // namespace addrtop::library
