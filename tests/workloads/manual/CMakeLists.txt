add_executable(app app.cc)
target_compile_options(app PRIVATE -O1 -g)
target_link_libraries(app PRIVATE Threads::Threads)

add_executable(traced traced.cc ../../support/trace_encoders.cc ../../support/trace_file.cc)
target_include_directories(traced PRIVATE ../..)
target_compile_options(traced PRIVATE -O0)
