// The leaks of libraries that a sanitized addrtop does not report. They are compiled in, since the
// tests run it as users who may not be able to read a file of them.

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)

// OpenCSD 1.3 never frees the 32 bytes that hold a decoder's callback.
extern "C" const char* __lsan_default_suppressions() { return "leak:libopencsd_c_api.so\n"; }

// Anything that a sanitizer prints fails the tests.
extern "C" const char* __lsan_default_options() { return "print_suppressions=0"; }

// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
