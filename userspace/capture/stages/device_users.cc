#include "capture/stages/device_users.h"

#include "model/text.h"

namespace addrtop {

bool is_path_of_device(std::string_view path) {
  return starts_with_any(path, {"/dev/", "/sys/", "/proc/bus/", "anon_inode:[vfio"}) &&
         !starts_with_any(path, {"/dev/zero", "/dev/shm/", "/dev/hugepages"});
}

void DeviceUsers::follow(const ProcessEvent& event) {
  if (event.kind == ProcessEvent::Kind::mapping && is_path_of_device(event.name))
    pids_.insert(event.pid);
  if (event.kind == ProcessEvent::Kind::fork && contains(event.parent_pid)) pids_.insert(event.pid);
  const bool has_ended = event.kind == ProcessEvent::Kind::exit && event.pid == event.tid;
  if (has_ended || event.kind == ProcessEvent::Kind::exec) pids_.erase(event.pid);
}

}  // namespace addrtop
