#pragma once

#include <unordered_set>

#include "model/process_event.h"

namespace addrtop {

bool is_path_of_device(std::string_view path);

// The processes that have mapped a device. To read one of its registers can change the device, so
// none of their loads may be done again.
class DeviceUsers {
 public:
  void follow(const ProcessEvent& event);
  [[nodiscard]] bool contains(u32 pid) const { return pids_.contains(pid); }

 private:
  std::unordered_set<u32> pids_;
};

}  // namespace addrtop
