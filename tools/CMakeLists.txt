foreach(demo demo demo_padded)
  add_executable(${demo} workloads/demo.cc)
  target_compile_options(${demo} PRIVATE -g)
  target_link_libraries(${demo} PRIVATE Threads::Threads)
endforeach()
target_compile_definitions(demo_padded PRIVATE PADDED)

add_executable(cold_reads workloads/cold_reads.cc)
target_compile_options(cold_reads PRIVATE -g)

add_subdirectory(benchmarks)
add_subdirectory(packaging)
