#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <cstdio>

#include "library/boundary.h"

namespace addrtop::library {
namespace {

// Of a fixed size, so that running out of memory can be told too.
thread_local std::array<char, 1024> last_error{};

addrtop_status remember(addrtop_status status, const char* cause, const char* fix = "") {
  static_cast<void>(std::snprintf(last_error.data(), last_error.size(), "%.700s%s%s", cause,
                                  *fix == '\0' ? "" : "; ", fix));
  return status;
}

addrtop_status status_for(const Error& error) {
  switch (error.reason()) {
    case Reason::other: break;
    case Reason::unknown_event: return ADDRTOP_ERROR_UNKNOWN_EVENT;
    case Reason::unavailable: return ADDRTOP_ERROR_UNAVAILABLE;
    case Reason::permission: return ADDRTOP_ERROR_PERMISSION;
    case Reason::conflict: return ADDRTOP_ERROR_CONFLICT;
    case Reason::wrong_order: return ADDRTOP_ERROR_ORDER;
    case Reason::not_found: return ADDRTOP_ERROR_NOT_FOUND;
  }
  return error.kind() == Error::Kind::usage ? ADDRTOP_ERROR_ARGUMENT : ADDRTOP_ERROR_FAILED;
}

std::mutex process_state;

// At load time, since a first call could itself race with a fork.
[[gnu::constructor]] void watch_for_forks() {
  ::pthread_atfork([] { process_state.lock(); }, [] { process_state.unlock(); },
                   [] {
                     ++fork_depth;
                     process_state.unlock();
                   });
}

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

addrtop_status status_of_current_exception() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return remember(status_for(error), error.what(), error.fix().c_str());
  } catch (const HandleOfParent&) {
    return remember(ADDRTOP_ERROR_FORKED, "the handle belongs to the process that forked this one",
                    "destroy it, and make a new one");
  } catch (const std::bad_alloc&) {
    return remember(ADDRTOP_ERROR_MEMORY, "out of memory");
  } catch (const std::exception& exception) {
    return remember(ADDRTOP_ERROR_FAILED, exception.what());
  } catch (...) {
    return remember(ADDRTOP_ERROR_FAILED, "an exception of an unknown type");
  }
}

void throw_null(const char* what) {
  throw usage_error(std::string(what) + " is null", "pass a valid pointer");
}

unsigned fork_depth = 0;

std::unique_lock<std::mutex> lock_process_state() { return std::unique_lock(process_state); }

void throw_wrong_size(const char* what, std::size_t size) {
  throw usage_error(fmt::format("{} has {} in its member 'size'", what, size),
                    "set that to the sizeof the struct; in an array, in the first element");
}

void throw_too_short(const char* what, std::size_t capacity, std::size_t needed) {
  throw usage_error(fmt::format("{} has room for {}, and {} are needed", what, capacity, needed),
                    "pass a longer one");
}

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

const char* addrtop_status_text(addrtop_status status) {
  switch (status) {
    case ADDRTOP_OK: return "no error";
    case ADDRTOP_ERROR_FAILED: return "failed";
    case ADDRTOP_ERROR_ARGUMENT: return "invalid argument";
    case ADDRTOP_ERROR_ORDER: return "wrong order of calls";
    case ADDRTOP_ERROR_UNKNOWN_EVENT: return "unknown event";
    case ADDRTOP_ERROR_UNAVAILABLE: return "not available on this host";
    case ADDRTOP_ERROR_PERMISSION: return "not permitted";
    case ADDRTOP_ERROR_CONFLICT: return "the hardware is taken";
    case ADDRTOP_ERROR_NOT_FOUND: return "not found";
    case ADDRTOP_ERROR_MEMORY: return "out of memory";
    case ADDRTOP_ERROR_FORKED: return "the handle is the parent's";
    default: return "unknown status";
  }
}

const char* addrtop_last_error(void) { return addrtop::library::last_error.data(); }

const char* addrtop_version(void) { return ADDRTOP_VERSION; }
