#include "support/paths.h"

namespace test::paths {

const char* const addrtop = BUILD_FOLDER "/addrtop";
const char* const workload = BUILD_FOLDER "/tests/workload";
const char* const operations = BUILD_FOLDER "/tests/operations";
const char* const workloads_folder = BUILD_FOLDER "/tests/workloads";
const char* const source_folder = SOURCE_FOLDER;
const char* const captures_folder = CAPTURES_FOLDER;

}  // namespace test::paths
