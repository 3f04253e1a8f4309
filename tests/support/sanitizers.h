#pragma once

#include <string>

// For checks that cannot hold in a build with sanitizers.
namespace test {

namespace paths {
// The only workloads that are sanitized along with the product, since they hold its library.
extern const char* const library_hosts_folder;
}  // namespace paths

// Under a sanitizer it says that `check` is left out, and the test goes on.
bool is_plain_build_for(const std::string& check);
bool runs_on_plain_build(const std::string& reason);

}  // namespace test

#define NEEDS_PLAIN_BUILD(reason) \
  if (!test::runs_on_plain_build(reason)) return
