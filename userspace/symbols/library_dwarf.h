#pragma once

#include <atomic>

namespace addrtop {

// Whether to read the separate debug files of system libraries for more than their symbols. They
// are compressed, and the C library's alone takes 15 MiB unpacked.
inline std::atomic<bool> reads_library_dwarf = true;

}  // namespace addrtop
