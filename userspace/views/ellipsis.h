#pragma once

#include <string>
#include <string_view>

namespace addrtop {

// At most `width` code points, which is 8 or more. A path loses its folders first, a C++ name its
// template arguments and parameters, and then the middle goes.
std::string shorten_name(std::string_view name, std::size_t width);

}  // namespace addrtop
