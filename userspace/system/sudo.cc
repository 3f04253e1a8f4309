#include "system/sudo.h"

#include <unistd.h>

#include <cstdlib>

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

}  // namespace

bool is_root_by_sudo() {
  return ::getuid() == 0 && ::geteuid() == 0 && ::secure_getenv("SUDO_UID") != nullptr;
}

std::optional<u32> invoking_uid() { return id_from_sudo("SUDO_UID"); }
std::optional<u32> invoking_gid() { return id_from_sudo("SUDO_GID"); }

}  // namespace addrtop
