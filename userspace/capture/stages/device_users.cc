#include "capture/stages/device_users.h"

#include <algorithm>
#include <array>

namespace addrtop {
namespace {

bool is_path_of_device(std::string_view path) {
  const auto is_prefix = [path](std::string_view prefix) { return path.starts_with(prefix); };
  constexpr std::array devices{"/dev/", "/sys/", "/proc/bus/", "anon_inode:[vfio"};
  constexpr std::array plain_memory{"/dev/zero", "/dev/shm/", "/dev/hugepages"};
  return std::ranges::any_of(devices, is_prefix) && std::ranges::none_of(plain_memory, is_prefix);
}

}  // namespace

void DeviceUsers::follow(const ProcessEvent& event) {
  if (event.kind == ProcessEvent::Kind::mapping && is_path_of_device(event.name))
    pids_.insert(event.pid);
  if (event.kind == ProcessEvent::Kind::fork && contains(event.parent_pid)) pids_.insert(event.pid);
  const bool has_ended = event.kind == ProcessEvent::Kind::exit && event.pid == event.tid;
  if (has_ended || event.kind == ProcessEvent::Kind::exec) pids_.erase(event.pid);
}

}  // namespace addrtop
