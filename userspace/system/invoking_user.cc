#include "system/invoking_user.h"

#include <grp.h>
#include <linux/capability.h>
#include <pwd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "model/error.h"
#include "model/units.h"

namespace addrtop {
namespace {

// Nothing for -1, which setresuid() takes for "no change".
std::optional<u32> id_from_sudo(const char* variable) {
  const char* text = is_root_by_sudo() ? ::secure_getenv(variable) : nullptr;
  const auto id = text != nullptr ? parse_integer(text) : std::nullopt;
  if (!id || *id >= ~u32{0}) return {};
  return static_cast<u32>(*id);
}

// NOLINTBEGIN(concurrency-mt-unsafe)
bool set_variable(const char* name, const std::string& value) {
  return (value.empty() ? ::unsetenv(name) : ::setenv(name, value.c_str(), 1)) == 0;
}
// NOLINTEND(concurrency-mt-unsafe)

}  // namespace

bool is_root_by_sudo() {
  return ::getuid() == 0 && ::geteuid() == 0 && ::secure_getenv("SUDO_UID") != nullptr;
}

std::optional<u32> invoking_uid() { return id_from_sudo("SUDO_UID"); }
std::optional<u32> invoking_gid() { return id_from_sudo("SUDO_GID"); }

std::optional<InvokingUser> InvokingUser::find() {
  const auto uid = invoking_uid();
  if (!is_root_by_sudo() || uid == 0U) return {};
  const auto gid = invoking_gid();
  if (!uid || !gid) {
    throw failure("SUDO_UID and SUDO_GID do not name the user to run the command as",
                  "set both to numbers, or run it as root: sudo env -u SUDO_UID addrtop ...");
  }
  InvokingUser user;
  user.uid_ = *uid;
  user.gid_ = *gid;
  user.groups_ = {*gid};
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 16384> strings{};
  ::getpwuid_r(*uid, &entry, strings.data(), strings.size(), &found);
  if (found == nullptr) return user;
  user.name_ = entry.pw_name;
  user.home_ = entry.pw_dir;
  int count = 1;
  while (::getgrouplist(entry.pw_name, *gid, user.groups_.data(), &count) < 0 &&
         count > std::ssize(user.groups_)) {
    user.groups_.resize(static_cast<std::size_t>(count));
  }
  user.groups_.resize(static_cast<std::size_t>(count));
  return user;
}

int InvokingUser::become() const {
  // The change of user leaves the inheritable capabilities, and with some secure bits all of them.
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> none{};
  if (::setgroups(groups_.size(), groups_.data()) != 0 || ::setresgid(gid_, gid_, gid_) != 0 ||
      ::setresuid(uid_, uid_, uid_) != 0 || ::syscall(SYS_capset, &header, none.data()) != 0 ||
      !set_variable("HOME", home_) || !set_variable("USER", name_) ||
      !set_variable("LOGNAME", name_)) {
    return errno;
  }
  for (const char* name : {"SUDO_UID", "SUDO_GID", "SUDO_USER", "SUDO_HOME", "SUDO_COMMAND"})
    set_variable(name, "");
  return ::getuid() == uid_ && ::geteuid() == uid_ && ::getegid() == gid_ ? 0 : EPERM;
}

}  // namespace addrtop
