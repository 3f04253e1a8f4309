cmake_minimum_required(VERSION 3.25)
project(addrtop VERSION 0.1.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

option(ADDRTOP_WERROR "Treat compiler warnings as errors" OFF)
option(ADDRTOP_UNITY "Compile sources in batches, which halves a full build" ON)
option(ADDRTOP_TRACE_DECODERS "Use libipt and OpenCSD, where their headers are found" ON)
option(ADDRTOP_TESTS "Build the tests" ON)
set(ADDRTOP_UNITY_SIZE 12 CACHE STRING "Sources in a batch; 0 is a whole folder, which takes the least CPU")
set(ADDRTOP_SANITIZER "" CACHE STRING "address or thread, as tools/test --asan and --tsan set it")

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

find_program(MOLD mold)
if(MOLD AND NOT CMAKE_CROSSCOMPILING)
  # The second keeps the code for failures apart from the rest, as other linkers do by themselves.
  add_link_options(-fuse-ld=mold -Wl,-z,keep-text-section-prefix)
endif()

set(ADDRTOP_WARNINGS -Wall -Wextra -Wshadow)
if(ADDRTOP_WERROR)
  list(APPEND ADDRTOP_WARNINGS -Werror)
endif()
add_compile_options(${ADDRTOP_WARNINGS} -Wconversion)
# Code that is linked counts toward the memory of a run, since the kernel maps it in large pieces.
add_compile_options(-ffunction-sections -fdata-sections)
add_link_options(-Wl,--gc-sections)
if(ADDRTOP_SANITIZER)
  include(tests/sanitizers.cmake)
endif()

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(ZLIB REQUIRED)
find_package(zydis REQUIRED)
foreach(library libbpf liburing libzstd libxxhash libdw libcap inih ncursesw prometheus-cpp-core)
  pkg_check_modules(${library} REQUIRED IMPORTED_TARGET ${library})
endforeach()
find_library(LIBIBERTY iberty REQUIRED)
# The agent loads libmicrohttpd when it starts, so the build needs only its header.
pkg_check_modules(libmicrohttpd REQUIRED libmicrohttpd>=0.9.73)
# Likewise, libpfm4 is loaded only for the CPU makers' names of events, and Capstone to print arm64 code.
find_path(LIBPFM_HEADERS perfmon/pfmlib_perf_event.h REQUIRED)
pkg_check_modules(capstone REQUIRED capstone)
# So are the decoders of processor traces, without which the rest works.
find_path(LIBIPT_HEADERS intel-pt.h ONLY_CMAKE_FIND_ROOT_PATH)
find_path(OPENCSD_HEADERS opencsd/c_api/opencsd_c_api.h ONLY_CMAKE_FIND_ROOT_PATH)
find_path(PROTOZERO protozero/pbf_writer.hpp REQUIRED)

include(GNUInstallDirs)

add_subdirectory(bpf)
add_subdirectory(rings)
add_subdirectory(userspace)
add_subdirectory(tools)

# The parts go into the shared library as well as the program. Nothing can replace a hidden
# function, so they stay as fast as in a program alone.
get_target_property(parts addrtop_parts INTERFACE_LINK_LIBRARIES)
list(FILTER parts INCLUDE REGEX "^addrtop_")
set_target_properties(addrtop_rings ${parts} PROPERTIES
                      POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
# Building this one target is enough for an install.
add_dependencies(addrtop addrtop_library)

if(ADDRTOP_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
