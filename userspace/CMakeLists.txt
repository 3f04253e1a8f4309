if(ADDRTOP_UNITY)
  set(CMAKE_UNITY_BUILD ON)
  set(CMAKE_UNITY_BUILD_BATCH_SIZE ${ADDRTOP_UNITY_SIZE})
  # One file's private names would count as shadowed by the next one's variables.
  add_compile_options(-Wno-shadow $<$<CXX_COMPILER_ID:GNU>:-Wshadow=local>)
endif()
add_compile_definitions(ADDRTOP_VERSION="${PROJECT_VERSION}")

# The tests link this target, which stands for every static library below.
add_library(addrtop_parts INTERFACE)
add_library(addrtop_include INTERFACE)
add_library(addrtop_library SHARED)
add_executable(addrtop)

# Takes a row of parts.cmake. A top folder and its subfolders make one target.
function(part folder)
  cmake_parse_arguments(PARSE_ARGV 1 part "" "" "USES;LIBRARIES")
  string(REGEX REPLACE "/.*" "" top ${folder})
  string(REPLACE addrtop_cli addrtop target addrtop_${top})
  if(NOT TARGET ${target})
    add_library(${target} STATIC)
    target_link_libraries(addrtop_parts INTERFACE ${target})
  endif()
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${top}/*.cc)
  if(NOT sources)
    return()
  elseif(folder STREQUAL top)
    target_sources(${target} PRIVATE ${sources})
    # Every live run has these parts in memory, and -O3 makes them larger but no faster.
    if(top STREQUAL cli)
      target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-Os>)
    elseif(top MATCHES "^(capture|run|events|sources|system|binary|symbols)$")
      target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O2>)
    endif()
  endif()

  list(TRANSFORM part_USES REPLACE "^([a-z]+).*" "addrtop_\\1")
  list(REMOVE_ITEM part_USES ${target})
  get_target_property(type ${target} TYPE)
  if(type STREQUAL STATIC_LIBRARY)
    target_include_directories(${target} PUBLIC ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
    target_link_libraries(${target} PUBLIC ${part_USES} ${part_LIBRARIES})
  else()
    target_link_libraries(${target} PRIVATE "$<BUILD_INTERFACE:${part_USES};${part_LIBRARIES}>")
  endif()
endfunction()

# Of the templates that several parts use, the linker keeps the first copy. With the parts of every
# live run ahead, that run does not bring the code of the others into memory.
set(live_parts run capture pipeline sources events filter system model rings formats binary symbols)
list(TRANSFORM live_parts PREPEND addrtop_)
target_link_libraries(addrtop PRIVATE ${live_parts})

include(parts.cmake)

add_subdirectory(html)
add_subdirectory(library)
foreach(decoder LIBIPT OPENCSD)
  if(ADDRTOP_TRACE_DECODERS AND ${decoder}_HEADERS)
    target_include_directories(addrtop_flow SYSTEM PRIVATE ${${decoder}_HEADERS})
    target_compile_definitions(addrtop_flow PRIVATE ADDRTOP_WITH_${decoder})
  endif()
endforeach()
target_include_directories(addrtop_events SYSTEM PRIVATE ${LIBPFM_HEADERS})
target_include_directories(addrtop_export SYSTEM PRIVATE ${PROTOZERO})
# The fuzzers link all of the program but its main().
set_source_files_properties(cli/main.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_target_properties(addrtop PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
install(TARGETS addrtop)
