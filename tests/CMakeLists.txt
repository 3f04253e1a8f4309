find_package(Catch2 REQUIRED)
find_package(rapidcheck REQUIRED)
pkg_check_modules(libseccomp REQUIRED IMPORTED_TARGET libseccomp)

cmake_path(SET default_captures NORMALIZE ${PROJECT_SOURCE_DIR}/../shared/captures)
set(ADDRTOP_CAPTURES ${default_captures} CACHE PATH "Real perf.data files; tests that need them skip without")
set(ADDRTOP_TEST_TAGS "" CACHE STRING "Compile only the files that have one of these tags, as in live|arm64")
set(ADDRTOP_PLAIN_BUILD ${PROJECT_BINARY_DIR} CACHE PATH "For a sanitized build, the one without")

if(ADDRTOP_SANITIZER)
  # The workloads come from the plain build, apart from those that load the sanitized library.
  add_subdirectory(workloads/sampler)
  tune_sanitized_parts()
else()
  include(workloads.cmake)
  # For the linter.
  add_library(known_leaks OBJECT EXCLUDE_FROM_ALL known_leaks.cc)
endif()

add_library(test_needs INTERFACE)
target_include_directories(test_needs INTERFACE .)
target_link_libraries(test_needs INTERFACE addrtop_parts Catch2::Catch2 rapidcheck
                      nlohmann_json::nlohmann_json PkgConfig::libseccomp PkgConfig::libzstd
                      addrtop::addrtop)
target_compile_options(test_needs INTERFACE $<$<BOOL:${ADDRTOP_SANITIZER}>:-fno-sanitize=fuzzer-no-link>)

add_executable(addrtop_tests support/main.cc support/paths.cc)
target_compile_options(addrtop_tests PRIVATE -O0)
target_link_libraries(addrtop_tests PRIVATE test_needs)
set_property(SOURCE support/paths.cc PROPERTY COMPILE_DEFINITIONS
             BUILD_FOLDER="${PROJECT_BINARY_DIR}" PLAIN_BUILD_FOLDER="${ADDRTOP_PLAIN_BUILD}"
             SOURCE_FOLDER="${PROJECT_SOURCE_DIR}" CAPTURES_FOLDER="${ADDRTOP_CAPTURES}")
add_dependencies(addrtop_tests addrtop self_sampling marked)
if(NOT ADDRTOP_SANITIZER)
  add_dependencies(addrtop_tests workload operations cxx_interface read_cost)
endif()
add_test(NAME addrtop_tests COMMAND addrtop_tests)

# Most of a test's compile time goes into Catch2 and the JSON library, which a batch shares.
function(add_test_sources target optimization)
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  list(FILTER sources EXCLUDE REGEX "/support/(main|paths)\\.cc$")
  if(ADDRTOP_TEST_TAGS AND NOT target STREQUAL test_support)
    foreach(source ${sources})
      file(STRINGS ${source} tagged REGEX "\\[(${ADDRTOP_TEST_TAGS})\\]")
      if(NOT tagged)
        list(REMOVE_ITEM sources ${source})
      endif()
    endforeach()
  endif()
  if(NOT sources)
    return()
  endif()
  add_library(${target} OBJECT ${sources})
  set_target_properties(${target} PROPERTIES
                        UNITY_BUILD ${ADDRTOP_UNITY} UNITY_BUILD_BATCH_SIZE ${ADDRTOP_UNITY_SIZE})
  target_compile_options(${target} PRIVATE ${optimization})
  if(ADDRTOP_UNITY)
    target_compile_options(${target} PRIVATE -Wno-shadow $<$<CXX_COMPILER_ID:GNU>:-Wshadow=local>)
  endif()
  target_link_libraries(${target} PRIVATE test_needs)
  target_link_libraries(addrtop_tests PRIVATE ${target})
endfunction()

# The support parses large outputs. The tests mostly wait for the program, so build time matters more.
add_test_sources(test_support -O1 support/*.cc)
add_test_sources(program_tests -O0 end_to_end/*.cc vm/*.cc)
add_test_sources(unit_tests -O0 unit/*.cc)

add_subdirectory(fuzz)
