#pragma once

// Only paths.cc knows where the build is, so that ccache can share the other objects.
namespace test::paths {

extern const char* const addrtop;
extern const char* const workload;
extern const char* const operations;
extern const char* const workloads_folder;
extern const char* const source_folder;
extern const char* const captures_folder;

}  // namespace test::paths
