# The workloads and the objects of the tests.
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

# The tests spend their time in the program that they run, so build time matters more.
file(GLOB test_sources CONFIGURE_DEPENDS unit/*.cc end_to_end/*.cc vm/*.cc)
add_library(test_cases OBJECT support/main.cc ${test_sources})
target_compile_options(test_cases PRIVATE -O0)
target_link_libraries(test_cases PRIVATE test_needs)

# The support parses large outputs. Of an inline function's copies the linker keeps the first,
# which is then an optimized one.
file(GLOB support_sources CONFIGURE_DEPENDS support/*.cc)
list(FILTER support_sources EXCLUDE REGEX "/main\\.cc$")
add_executable(addrtop_tests ${support_sources} $<TARGET_OBJECTS:test_cases>)
target_compile_options(addrtop_tests PRIVATE -O1)

if(ADDRTOP_UNITY)
  include(batches.cmake)
endif()
add_dependencies(addrtop_tests workload operations cxx_interface read_cost)
file(GENERATE OUTPUT objects.list
     CONTENT "$<TARGET_OBJECTS:addrtop_tests>;$<TARGET_OBJECTS:test_cases>")
