add_executable(pages pages.cc)
target_compile_options(pages PRIVATE -O2 -g)
target_link_libraries(pages PRIVATE Threads::Threads)
