function(add_heap_workload name)
  add_executable(${name} heap.cc)
  target_compile_options(${name} PRIVATE -O2 -g -fomit-frame-pointer -fno-sanitize=all)
  target_link_libraries(${name} PRIVATE Threads::Threads -fno-sanitize=all ${ARGN})
endfunction()

add_heap_workload(heap)
add_heap_workload(heap-static -static)
