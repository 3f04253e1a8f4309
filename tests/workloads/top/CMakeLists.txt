add_executable(phases phases.cc)
target_compile_options(phases PRIVATE -O2 -g)
target_link_libraries(phases PRIVATE Threads::Threads)
