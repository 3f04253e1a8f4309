# A sanitized build takes the tests' objects and the workloads from the plain one.
set(objects "")
if(EXISTS ${ADDRTOP_PLAIN_BUILD}/tests/objects.list)
  file(READ ${ADDRTOP_PLAIN_BUILD}/tests/objects.list objects)
  list(FILTER objects EXCLUDE REGEX "/support/paths.cc")
  set_source_files_properties(${objects} PROPERTIES GENERATED ON)
endif()
# Of an inline function's copies the linker keeps the first, which should be a sanitized one.
list(TRANSFORM parts REPLACE ".+" "$<TARGET_OBJECTS:\\0>" OUTPUT_VARIABLE part_objects)
add_executable(addrtop_tests support/paths.cc ${part_objects} ${objects})

# The library can run only in a program that has the sanitizer too.
add_subdirectory(workloads/sampler)

# Optimizing doubles the time of the build, which pays only where every sample passes.
list(FILTER parts EXCLUDE REGEX "^addrtop_(model|formats|analysis)$")
foreach(target addrtop addrtop_library ${parts})
  target_compile_options(${target} PRIVATE -O0)
endforeach()
