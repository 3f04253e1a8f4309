# The program as one file that needs no library. tools/packaging/release sets up what this takes.
set(ADDRTOP_STATIC_LIBRARIES "" CACHE PATH "The libraries that Debian has only as shared ones, built as archives")

add_library(linked_libraries OBJECT EXCLUDE_FROM_ALL linked_libraries.cc)
if(ADDRTOP_STATIC_LIBRARIES)
  # Only the archives of the parts are taken, since their targets would bring shared libraries.
  get_target_property(parts addrtop_parts INTERFACE_LINK_LIBRARIES)
  list(FILTER parts INCLUDE REGEX "^addrtop_")
  list(TRANSFORM parts REPLACE ".+" "$<TARGET_FILE:\\0>")
  add_executable(addrtop_static EXCLUDE_FROM_ALL $<TARGET_OBJECTS:addrtop> $<TARGET_OBJECTS:linked_libraries>)
  add_dependencies(addrtop_static addrtop)
  target_link_directories(addrtop_static PRIVATE ${ADDRTOP_STATIC_LIBRARIES})
  # glibc aborts a static program that has a run path.
  set_target_properties(addrtop_static PROPERTIES SKIP_BUILD_RPATH ON)
  target_link_options(addrtop_static PRIVATE -static-pie -fuse-ld=bfd
                      LINKER:--wrap=dlopen,--wrap=dlsym,--gc-sections,--build-id)
  set(libraries bpf uring pfm dw elf iberty zstd lzma bz2 z xxhash fmt Zydis capstone ncursesw tinfo
      prometheus-cpp-core microhttpd cap inih)
  list(TRANSFORM libraries PREPEND -l)
  target_link_libraries(addrtop_static PRIVATE
                        -Wl,--start-group ${parts} $<TARGET_FILE:addrtop_rings> ${libraries} -Wl,--end-group)
endif()

add_custom_target(release COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/../release USES_TERMINAL)
