find_package(zydis REQUIRED)

if(ADDRTOP_UNITY)
  set(CMAKE_UNITY_BUILD ON)
  set(CMAKE_UNITY_BUILD_BATCH_SIZE ${ADDRTOP_UNITY_SIZE})
  # One file's private names would count as shadowed by the next one's variables.
  add_compile_options(-Wno-shadow $<$<CXX_COMPILER_ID:GNU>:-Wshadow=local>)
endif()

add_library(addrtop_parts INTERFACE)

# One library for each folder, so that the links below show which may use which.
function(add_part name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/userspace/${name}/*.cc)
  add_library(addrtop_${name} STATIC ${sources})
  target_include_directories(addrtop_${name} PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/userspace)
  target_link_libraries(addrtop_${name} ${ARGN})
  target_link_libraries(addrtop_parts INTERFACE addrtop_${name})
endfunction()

add_part(model PUBLIC fmt::fmt)
add_part(filter PUBLIC addrtop_model)
add_part(formats PUBLIC addrtop_model addrtop_rings
                 PRIVATE PkgConfig::libzstd PkgConfig::libxxhash nlohmann_json::nlohmann_json)
add_part(events PUBLIC addrtop_model addrtop_rings PRIVATE ${LIBPFM})
add_part(symbols PUBLIC addrtop_model addrtop_rings PRIVATE PkgConfig::libdw)
add_part(capture PUBLIC addrtop_events addrtop_filter addrtop_formats addrtop_symbols
                 PRIVATE addrtop_unwind allocs_bpf sampler_bpf PkgConfig::libdw Zydis::Zydis)
add_part(analysis PUBLIC addrtop_filter)
add_part(views PUBLIC addrtop_analysis)

# The other folders describe themselves.
file(GLOB described_parts CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(description ${described_parts})
  cmake_path(GET description PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cc)
add_executable(addrtop ${cli_sources})
target_link_libraries(addrtop PRIVATE addrtop_parts CLI11::CLI11)
set_source_files_properties(cli/command_line.cc PROPERTIES
                            COMPILE_DEFINITIONS ADDRTOP_VERSION="${PROJECT_VERSION}")
# The fuzzers link all the rest.
set_source_files_properties(cli/main.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_target_properties(addrtop PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
install(TARGETS addrtop)
