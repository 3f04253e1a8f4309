#pragma once

#include <sys/eventfd.h>

#include "rings/unique_fd.h"

namespace addrtop::rings {

// Lets another thread wake an IoLoop that watches fd(). Every ring signals anew, so nobody needs
// to read it.
class Doorbell {
 public:
  [[nodiscard]] int fd() const { return fd_.get(); }
  void ring() const { ::eventfd_write(fd_.get(), 1); }

 private:
  UniqueFd fd_ = checked_fd(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd");
};

}  // namespace addrtop::rings
