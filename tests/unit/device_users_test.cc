#include "capture/stages/device_users.h"

#include "support/catch.h"

using namespace addrtop;

TEST_CASE("a process that maps a device is known, with its children, until its program ends") {
  using Kind = ProcessEvent::Kind;
  DeviceUsers users;
  for (const char* path : {"/dev/zero (deleted)", "/dev/shm/ring", "/usr/lib/libc.so.6", "//anon"})
    users.follow({.pid = 7, .tid = 7, .name = path});
  CHECK_FALSE(users.contains(7));

  const std::string device = GENERATE("/dev/uio0", "/sys/devices/pci0000:00/0000:00:04.0/resource0",
                                      "anon_inode:[vfio-device]");
  users.follow({.pid = 7, .tid = 7, .name = device});
  users.follow({.kind = Kind::fork, .pid = 8, .tid = 8, .parent_pid = 7});
  users.follow({.kind = Kind::exit, .pid = 7, .tid = 9});
  CHECK((users.contains(7) && users.contains(8)));

  users.follow({.kind = Kind::exec, .pid = 8, .tid = 8});
  users.follow({.kind = Kind::exit, .pid = 7, .tid = 7});
  CHECK_FALSE((users.contains(7) || users.contains(8)));
}
