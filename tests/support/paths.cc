#include "support/paths.h"

#include "support/sanitizers.h"

namespace test::paths {

const char* const addrtop = BUILD_FOLDER "/addrtop";
const char* const workload = PLAIN_BUILD_FOLDER "/tests/workload";
const char* const operations = PLAIN_BUILD_FOLDER "/tests/operations";
const char* const workloads_folder = PLAIN_BUILD_FOLDER "/tests/workloads";
const char* const library_hosts_folder = BUILD_FOLDER "/tests/workloads/sampler";
const char* const source_folder = SOURCE_FOLDER;
const char* const captures_folder = CAPTURES_FOLDER;

}  // namespace test::paths
