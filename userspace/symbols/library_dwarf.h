#pragma once

namespace addrtop {

// Whether to read the separate debug files of system libraries for more than their symbols. They
// are compressed, and the C library's alone takes 15 MiB unpacked.
enum class LibraryDwarf { read, skip };

}  // namespace addrtop
