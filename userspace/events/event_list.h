#pragma once

#include <string_view>
#include <vector>

namespace addrtop {

struct EventList {
  std::vector<std::string_view> items;
  char missing = 0;  // the } or / that the list lacks at its end
  bool has_nested_group = false;
};

// Commas and spaces separate events, except between braces and between a PMU's slashes. Throws
// a usage error for a list that is too long.
EventList split_event_list(std::string_view list);

}  // namespace addrtop
