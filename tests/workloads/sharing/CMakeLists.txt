add_executable(sharing sharing.cc)
target_compile_options(sharing PRIVATE -O2 -g)
target_link_libraries(sharing PRIVATE Threads::Threads)
