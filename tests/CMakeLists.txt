find_package(Catch2 REQUIRED)
find_package(rapidcheck REQUIRED)
pkg_check_modules(libseccomp REQUIRED IMPORTED_TARGET libseccomp)

cmake_path(SET default_captures NORMALIZE ${PROJECT_SOURCE_DIR}/../shared/captures)
set(ADDRTOP_CAPTURES ${default_captures} CACHE PATH "Real perf.data files; tests that need them skip without")

add_executable(operations workloads/operations.cc)
target_include_directories(operations PRIVATE .)
target_link_libraries(operations PRIVATE Threads::Threads)

add_executable(workload workloads/workload.cc)
target_include_directories(workload PRIVATE .)
target_compile_options(workload PRIVATE -O1 -fno-omit-frame-pointer)
target_link_libraries(workload PRIVATE Threads::Threads)

# A topic's own workloads are in a folder, which builds them into the like folder of the build.
file(GLOB topics CONFIGURE_DEPENDS workloads/*/CMakeLists.txt)
foreach(description ${topics})
  cmake_path(GET description PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cc)
file(GLOB test_sources CONFIGURE_DEPENDS unit/*.cc end_to_end/*.cc vm/*.cc)
add_executable(addrtop_tests ${support_sources} ${test_sources})
target_include_directories(addrtop_tests PRIVATE .)
# The tests spend their time in the program that they run, so build time matters more.
target_compile_options(addrtop_tests PRIVATE -O0)
set_source_files_properties(support/addrtop.cc PROPERTIES COMPILE_OPTIONS -O1)
set_property(SOURCE support/paths.cc PROPERTY COMPILE_DEFINITIONS BUILD_FOLDER="${PROJECT_BINARY_DIR}"
             SOURCE_FOLDER="${PROJECT_SOURCE_DIR}" CAPTURES_FOLDER="${ADDRTOP_CAPTURES}")
target_link_libraries(addrtop_tests PRIVATE addrtop_parts Catch2::Catch2 rapidcheck
                      nlohmann_json::nlohmann_json PkgConfig::libseccomp PkgConfig::libzstd)
add_dependencies(addrtop_tests addrtop workload operations)
add_test(NAME addrtop_tests COMMAND addrtop_tests)
