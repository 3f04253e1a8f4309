// tests/manual does the work.
#include <filesystem>
#include <iostream>

#include "support/addrtop.h"
#include "support/sanitizers.h"

using namespace test;

TEST_CASE("every command in the manual and in --help runs", "[.][manual]") {
  NEEDS_ROOT();
  NEEDS_PLAIN_BUILD("the other tests run the same code under the sanitizers");
  const Finished finished =
      run({"python3", "-B", paths::source_folder + std::string("/tests/manual/check_manual.py"),
           std::filesystem::path(paths::addrtop).parent_path()});
  std::cout << finished.out << finished.err;
  CHECK(finished.status == 0);
}
