add_executable(service service.cc)
target_include_directories(service PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_compile_options(service PRIVATE -O1 -fno-omit-frame-pointer)
# Without the C++ library it starts in half the time.
target_link_options(service PRIVATE LINKER:--as-needed)

add_executable(churn churn.cc)
target_include_directories(churn PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_compile_options(churn PRIVATE -O1)
