#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "model/integers.h"

namespace addrtop {

bool is_root_by_sudo();

// The ids of sudo's caller; nothing unless we are root by sudo, and its variable holds an id.
std::optional<u32> invoking_uid();
std::optional<u32> invoking_gid();

// The user who started us through sudo.
class InvokingUser {
 public:
  // Finds that user; nothing unless we are root, and sudo says that someone else asked for that.
  static std::optional<InvokingUser> find();

  // Becomes the user for good, with the environment to match. Returns 0 or an errno. Only for a
  // process with one thread.
  [[nodiscard]] int become() const;

 private:
  uid_t uid_ = 0;
  gid_t gid_ = 0;
  std::vector<gid_t> groups_;
  std::string name_;  // name and home are empty for a user without an account here
  std::string home_;
};

}  // namespace addrtop
