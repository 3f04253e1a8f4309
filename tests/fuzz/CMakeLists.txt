file(GLOB sources CONFIGURE_DEPENDS *.cc)
set(input_makers machines.cc perf_data.cc process.cc spe_data.cc trace_encoders.cc trace_file.cc)
list(TRANSFORM input_makers PREPEND ../support/)

if(ADDRTOP_SANITIZER STREQUAL address)
  add_executable(addrtop_fuzz EXCLUDE_FROM_ALL ${sources} ${input_makers}
                 "$<FILTER:$<TARGET_OBJECTS:addrtop>,EXCLUDE,/main\\.cc>")
  set_target_properties(addrtop_fuzz PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  set_source_files_properties(${input_makers} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  target_link_options(addrtop_fuzz PRIVATE -fsanitize=fuzzer)
else()
  # For the linter.
  add_library(addrtop_fuzz OBJECT EXCLUDE_FROM_ALL ${sources})
endif()
target_include_directories(addrtop_fuzz PRIVATE ..)
target_link_libraries(addrtop_fuzz PRIVATE addrtop_parts nlohmann_json::nlohmann_json
                      PkgConfig::libseccomp PkgConfig::libzstd)
