#pragma once

#include <string_view>

namespace addrtop {

// page.html, with its style and scripts inside.
std::string_view page_text();

}  // namespace addrtop
