# The programs that the tests sample.
add_executable(operations workloads/operations.cc)
target_include_directories(operations PRIVATE .)
target_link_libraries(operations PRIVATE Threads::Threads)

add_executable(workload workloads/workload.cc)
target_include_directories(workload PRIVATE .)
target_compile_options(workload PRIVATE -O1 -g -fno-omit-frame-pointer)
target_link_libraries(workload PRIVATE Threads::Threads)

# A topic's own workloads are in a folder, which builds them into the like folder of the build.
file(GLOB topics CONFIGURE_DEPENDS workloads/*/CMakeLists.txt)
foreach(description ${topics})
  cmake_path(GET description PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
