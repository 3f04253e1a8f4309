#pragma once

#include <string>
#include <string_view>

namespace addrtop::agent {

// Whether a mapping's path is one where programs make up names, such as /dev/shm or a memfd.
bool is_scratch_path(std::string_view path);

// Puts * for the parts of a name that differ from one run to the next: UUIDs and long numbers, and
// if it `is_scratch` also pids and the suffixes of mkstemp. Versions stay.
std::string without_random_parts(std::string_view name, bool is_scratch);

}  // namespace addrtop::agent
