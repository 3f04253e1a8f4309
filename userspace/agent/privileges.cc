#include "agent/privileges.h"

#include <fmt/format.h>
#include <grp.h>
#include <pwd.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <thread>

#include "model/text.h"
#include "model/units.h"
#include "system/privileges.h"
#include "system/procfs.h"
#include "system/system_files.h"

namespace addrtop::agent {
namespace {

using CapabilitySet = std::unique_ptr<std::remove_pointer_t<cap_t>, int (*)(void*)>;

struct Capability {
  cap_value_t number;
  std::string_view name;
};

std::vector<Capability> needed_capabilities(bool uses_bpf) {
  std::vector<Capability> needed{
      {CAP_DAC_READ_SEARCH, "CAP_DAC_READ_SEARCH"},  // binaries that not everyone may read
      {CAP_SYS_PTRACE, "CAP_SYS_PTRACE"},            // other users' mappings and root folders
      {CAP_SYSLOG, "CAP_SYSLOG"}};                   // the addresses of kernel symbols
  // The rest is for a CPU that comes online. At Debian's level only CAP_SYS_ADMIN could open its
  // events, and that is too much to keep.
  if (current_privileges().perf_event_paranoid >= 3) return needed;
  needed.push_back({CAP_PERFMON, "CAP_PERFMON"});
  const bool may_need_a_ring = uses_bpf && online_cpus().size() < cpu_number_limit();
  if (may_need_a_ring) needed.push_back({CAP_BPF, "CAP_BPF"});
  return needed;
}

Error cannot_drop(const Account& account, std::string_view cause) {
  return failure(
      fmt::format("cannot drop to the user {}: {}", account.name, cause),
      "start it as root, with CAP_SETUID, CAP_SETGID and CAP_SETPCAP, or without --user");
}

// Capabilities belong to each thread, so this asks the kernel about all of them.
bool every_thread_has_dropped(const Account& account, u64 kept) {
  const auto threads = threads_of(static_cast<u32>(::getpid()));
  for (const u32 tid : threads) {
    const std::string status = read_setting(fmt::format("/proc/self/task/{}/status", tid));
    const auto set = [&status](std::string_view key) {
      return parse_integer("0x" + value_of_key(status, key));
    };
    if (value_of_key(status, "Uid") != fmt::format("{0}\t{0}\t{0}\t{0}", account.uid) ||
        value_of_key(status, "NoNewPrivs") != "1" || set("CapPrm") != kept || set("CapBnd") != 0U)
      return false;
  }
  return !threads.empty();
}

}  // namespace

Account find_account(const std::string& name) {
  const passwd* entry = ::getpwnam(name.c_str());
  const auto number = parse_integer(name);
  const bool is_number = entry == nullptr && number && *number < ~uid_t{0};
  const auto id = static_cast<uid_t>(number.value_or(0));
  if (is_number) entry = ::getpwuid(id);
  if (entry == nullptr && !is_number) {
    throw usage_error(fmt::format("there is no user '{}'", name),
                      "create it, as with 'useradd --system', or give --user a number");
  }
  Account account =
      entry != nullptr ? Account{name, entry->pw_uid, entry->pw_gid} : Account{name, id, id};
  if (account.uid == 0)
    throw usage_error("--user names root, which drops nothing", "name another user, or none");
  return account;
}

std::string drop_privileges(const Account& account, bool uses_bpf) {
  const auto check = [&account](int result, std::string_view step) {
    if (result != 0) throw cannot_drop(account, fmt::format("{}: {}", step, errno_text(errno)));
  };
  const CapabilitySet held(cap_get_proc(), cap_free);
  const CapabilitySet kept(cap_init(), cap_free);
  check(held && kept ? 0 : -1, "capget");
  u64 kept_bits = 0;
  std::vector<std::string_view> names;
  for (const auto& [number, name] : needed_capabilities(uses_bpf)) {
    cap_flag_value_t is_held = CAP_CLEAR;
    cap_get_flag(held.get(), number, CAP_PERMITTED, &is_held);
    if (is_held == CAP_CLEAR) continue;
    for (const cap_flag_t flag : {CAP_PERMITTED, CAP_EFFECTIVE})
      cap_set_flag(kept.get(), flag, 1, &number, CAP_SET);
    kept_bits |= u64{1} << number;
    names.push_back(name);
  }

  // The bounding set limits only what an exec may gain, so it can be empty.
  for (cap_value_t number = 0; number < cap_max_bits(); ++number) {
    if (cap_get_bound(number) > 0) check(cap_drop_bound(number), "emptying the bounding set");
  }
  check(::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "no_new_privs");
  check(::prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0), "keeping capabilities");
  check(::setgroups(0, nullptr), "setgroups");
  check(::setresgid(account.gid, account.gid, account.gid), "setresgid");
  check(::setresuid(account.uid, account.uid, account.uid), "setresuid");
  check(cap_set_proc(kept.get()), "capset");
  check(::prctl(PR_SET_KEEPCAPS, 0, 0, 0, 0), "keeping capabilities");

  // A thread of the set-up is still listed for a moment after it was joined.
  for (int attempt = 0; !every_thread_has_dropped(account, kept_bits); ++attempt) {
    if (attempt == 200) throw cannot_drop(account, "a thread has kept its privileges");
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return names.empty() ? "no capabilities" : fmt::format("{}", fmt::join(names, ", "));
}

}  // namespace addrtop::agent
