#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace addrtop::counting {

// The names in a list such as "a,{b,c}:u", by group: {a} and {b:u, c:u}.
std::vector<std::vector<std::string>> split_into_groups(std::string_view list);

}  // namespace addrtop::counting
