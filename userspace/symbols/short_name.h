#pragma once

#include <string>
#include <string_view>

namespace addrtop {

// A symbol as people know it: demangled, and without its return type, template arguments,
// parameters, version and the suffixes of the compiler's copies. A variable keeps short template
// arguments.
std::string short_name(std::string_view symbol);

// Shortens a name that is not mangled, as short_name() would.
std::string without_signature(std::string_view name);

// As in worker.constprop.0, worker.cold and count.1.
std::string_view without_copy_suffix(std::string_view symbol);

}  // namespace addrtop
