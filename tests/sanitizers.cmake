# The flags of a build with ADDRTOP_SANITIZER, which needs clang. tools/test sets such builds up.
add_compile_options(-O1 -gline-tables-only -fno-omit-frame-pointer)
add_link_options(-fsanitize=${ADDRTOP_SANITIZER})

if(ADDRTOP_SANITIZER STREQUAL thread)
  add_compile_options(-fsanitize=thread)
else()
  # The suite and the fuzzers share these objects. Checks as calls compile much faster than inline.
  add_compile_options(-fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all
                      -fsanitize-address-outline-instrumentation
                      -fno-sanitize-coverage=indirect-calls,stack-depth
                      -fsanitize-ignorelist=${CMAKE_CURRENT_LIST_DIR}/sanitizers.ignore)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=undefined)
endif()

# Optimizing doubles the time of the build, so it is kept for the parts that handle every sample.
function(tune_sanitized_parts)
  set(unoptimized ${parts} addrtop_library addrtop)
  if(ADDRTOP_SANITIZER STREQUAL address)
    list(FILTER unoptimized INCLUDE REGEX
         "^addrtop(_(agent|capture|counting|doctor|events|library|run|sources|system|top))?$")
    # Every run of the program sets up all its flags.
    set_source_files_properties(${PROJECT_SOURCE_DIR}/userspace/cli/command_line.cc
                                TARGET_DIRECTORY addrtop PROPERTIES COMPILE_OPTIONS -O1)
    add_library(known_leaks OBJECT known_leaks.cc)
    target_link_libraries(addrtop PRIVATE known_leaks)
    # Or each start would relocate the sanitizers' tables.
    target_link_options(addrtop PRIVATE -no-pie)
  endif()
  foreach(target ${unoptimized})
    target_compile_options(${target} PRIVATE -O0)
  endforeach()
endfunction()
