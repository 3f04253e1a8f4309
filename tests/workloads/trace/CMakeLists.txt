# It is at the same addresses in each run, so that the steps of one describe another.
add_executable(branchy branchy.cc)
target_compile_options(branchy PRIVATE -O1 -g -fno-pie)
target_link_options(branchy PRIVATE -no-pie LINKER:--as-needed,--build-id)

find_program(TRACE_arm64 aarch64-linux-gnu-g++)
if(TRACE_arm64)
  add_custom_command(
    OUTPUT branchy-arm64
    COMMAND ${TRACE_arm64} -O1 -g -static -Wl,--build-id ${CMAKE_CURRENT_SOURCE_DIR}/branchy.cc -o branchy-arm64
    DEPENDS branchy.cc)
  add_custom_target(trace_branchy-arm64 ALL DEPENDS branchy-arm64)
endif()
