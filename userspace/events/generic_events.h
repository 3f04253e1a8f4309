#pragma once

#include <string>
#include <vector>

#include "model/integers.h"

namespace addrtop {

// An event that the kernel numbers alike on every CPU: software, hardware or cache.
struct GenericEvent {
  std::string name;
  u32 type;
  u64 config;
};

std::vector<GenericEvent> generic_events();

}  // namespace addrtop
