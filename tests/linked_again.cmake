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

# Optimizing doubles the time of the build, and these parts mostly wait for the kernel.
set(unoptimized agent capture counting events library top)
list(TRANSFORM unoptimized PREPEND addrtop_)
if(ADDRTOP_SANITIZER STREQUAL thread)
  # Its tests are few and short.
  set(unoptimized ${parts} addrtop_library)
else()
  # Every run of the program sets up all its flags.
  set_source_files_properties(../userspace/cli/command_line.cc TARGET_DIRECTORY addrtop
                              PROPERTIES COMPILE_OPTIONS -O1)
endif()
foreach(target addrtop ${unoptimized})
  target_compile_options(${target} PRIVATE -O0)
endforeach()

# Or each start would relocate the sanitizers' tables.
target_link_options(addrtop PRIVATE $<$<STREQUAL:${ADDRTOP_SANITIZER},address>:-no-pie>)
