#pragma once

#include <unistd.h>

// Debian 12 has Catch2 2.13; later releases have 3.
#if __has_include(<catch2/catch_all.hpp>)
#include <catch2/catch_all.hpp>
#define CATCH_LISTENER_BASE EventListenerBase
using Catch::Approx;
#else
#define CATCH_CONFIG_EXTERNAL_INTERFACES
#define CATCH_CONFIG_FAST_COMPILE
#define CATCH_CONFIG_ENABLE_OPTIONAL_STRINGMAKER
#define CATCH_CONFIG_ENABLE_PAIR_STRINGMAKER
#include <catch2/catch.hpp>
#define CATCH_LISTENER_BASE TestEventListenerBase
#endif

#include <string>

namespace test {

// Returns `condition`, after printing why the test is skipped if that is false.
bool runs_if(bool condition, const std::string& reason);
// In CI, which runs as root, lacking it fails the test instead.
bool runs_as_root();
bool has_captures();

#if defined(__x86_64__)
constexpr bool is_on_x86 = true;
#else
constexpr bool is_on_x86 = false;
#endif

inline auto contains(const std::string& text) {
#if __has_include(<catch2/catch_all.hpp>)
  return Catch::Matchers::ContainsSubstring(text);
#else
  return Catch::Matchers::Contains(text);
#endif
}

}  // namespace test

#define SKIP_UNLESS(condition, reason) \
  if (!test::runs_if(condition, reason)) return
#define NEEDS_ROOT() \
  if (!test::runs_as_root()) return
#define NEEDS_TWO_CPUS() SKIP_UNLESS(::sysconf(_SC_NPROCESSORS_ONLN) > 1, "it needs two CPUs")
#define NEEDS_X86() SKIP_UNLESS(test::is_on_x86, "the workload or the oracle is for x86-64")
#define NEEDS_CAPTURES() \
  if (!test::has_captures()) return
