#include "binary/confinement.h"

#include <linux/landlock.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <future>
#include <thread>

namespace addrtop {
namespace {

void confine_this_thread(std::span<const rings::UniqueFd> files) {
  landlock_ruleset_attr handled{};
  handled.handled_access_fs = LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE;
  const rings::UniqueFd rules(
      static_cast<int>(::syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0)));
  for (const rings::UniqueFd& file : files) {
    const landlock_path_beneath_attr rule{LANDLOCK_ACCESS_FS_READ_FILE, file.get()};
    ::syscall(SYS_landlock_add_rule, rules.get(), LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
  }
  ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  ::syscall(SYS_landlock_restrict_self, rules.get(), 0);
}

}  // namespace

bool can_confine_opens() {
  // A seccomp filter may answer a call that it does not know by killing us.
  return ::prctl(PR_GET_SECCOMP) <= 0 &&
         ::syscall(SYS_landlock_create_ruleset, nullptr, 0, LANDLOCK_CREATE_RULESET_VERSION) > 0;
}

void with_opens_confined_to(std::span<const rings::UniqueFd> files,
                            const std::function<void()>& work) {
  if (!can_confine_opens()) return work();
  // Landlock holds a thread for the rest of its life.
  // Where no thread can be started, the work runs here, as it does without Landlock.
  std::async(std::launch::async | std::launch::deferred, [&, caller = std::this_thread::get_id()] {
    if (std::this_thread::get_id() != caller) confine_this_thread(files);
    work();
  }).get();
}

}  // namespace addrtop
