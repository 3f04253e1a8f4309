#include "support/sanitizers.h"

#include <iostream>

#include "support/catch.h"

// Every sanitizer's runtime defines it.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" [[gnu::weak]] void __sanitizer_print_stack_trace();

namespace test {
namespace {

bool is_plain_build() { return &__sanitizer_print_stack_trace == nullptr; }

}  // namespace

bool is_plain_build_for(const std::string& check) {
  if (is_plain_build()) return true;
  std::cout << "SKIPPED a part of " << Catch::getResultCapture().getCurrentTestName() << ": "
            << check << " needs a build without sanitizers\n";
  return false;
}

bool runs_on_plain_build(const std::string& reason) { return runs_if(is_plain_build(), reason); }

}  // namespace test
