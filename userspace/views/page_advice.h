#pragma once

#include "views/advice.h"

namespace addrtop {

// Adds the advice of the kinds `huge-pages` and `prefault`.
void advise_on_pages(const Report& report, std::vector<Advice>& advice);

// As in "[heap] of xz".
std::string describe_object(std::string_view object, std::string_view process);

}  // namespace addrtop
