add_executable(app app.cc)
target_compile_options(app PRIVATE -O1 -g)
target_link_libraries(app PRIVATE Threads::Threads)
