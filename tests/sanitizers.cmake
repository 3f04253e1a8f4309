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
