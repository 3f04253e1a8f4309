find_package(Catch2 REQUIRED)
find_package(rapidcheck REQUIRED)
pkg_check_modules(libseccomp REQUIRED IMPORTED_TARGET libseccomp)

cmake_path(SET default_captures NORMALIZE ${PROJECT_SOURCE_DIR}/../shared/captures)
set(ADDRTOP_CAPTURES ${default_captures} CACHE PATH "Real perf.data files; tests that need them skip without")
set(ADDRTOP_PLAIN_BUILD ${PROJECT_BINARY_DIR} CACHE PATH "For a sanitized build, the one without")

add_library(test_needs INTERFACE)
target_include_directories(test_needs INTERFACE .)
target_link_libraries(test_needs INTERFACE addrtop_parts Catch2::Catch2 rapidcheck
                      nlohmann_json::nlohmann_json PkgConfig::libseccomp PkgConfig::libzstd
                      addrtop::addrtop)

if(ADDRTOP_SANITIZER)
  include(linked_again.cmake)
else()
  include(compiled.cmake)
endif()

set_property(SOURCE support/paths.cc PROPERTY COMPILE_DEFINITIONS
             BUILD_FOLDER="${PROJECT_BINARY_DIR}" PLAIN_BUILD_FOLDER="${ADDRTOP_PLAIN_BUILD}"
             SOURCE_FOLDER="${PROJECT_SOURCE_DIR}" CAPTURES_FOLDER="${ADDRTOP_CAPTURES}")
target_link_libraries(addrtop_tests PRIVATE test_needs)
add_dependencies(addrtop_tests addrtop self_sampling marked)
add_test(NAME addrtop_tests COMMAND addrtop_tests)

add_subdirectory(fuzz)
