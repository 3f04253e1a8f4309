add_executable(patterns patterns.cc)
add_library(patterns_library MODULE patterns.cc)

# The same as patterns-COMPILER-LAYOUT and patterns-COMPILER-LAYOUT-stripped.
find_program(PATTERNS_gcc g++ REQUIRED)
find_program(PATTERNS_clang clang++ REQUIRED)
set(pie_flags -fPIE -pie)
set(fixed_flags -fno-pie -no-pie)
foreach(compiler gcc clang)
  foreach(layout pie fixed)
    set(name patterns-${compiler}-${layout})
    add_custom_command(
      OUTPUT ${name} ${name}-stripped
      COMMAND ${PATTERNS_${compiler}} -std=c++20 -O2 -g -pthread ${${layout}_flags}
              ${CMAKE_CURRENT_SOURCE_DIR}/patterns.cc -o ${name}
      COMMAND ${CMAKE_STRIP} ${name} -o ${name}-stripped
      DEPENDS patterns.cc)
    list(APPEND variants ${name})
  endforeach()
endforeach()
add_custom_target(pattern_variants ALL DEPENDS ${variants})
add_dependencies(pattern_variants patterns patterns_library)

add_executable(stepper stepper.cc)
target_link_libraries(stepper PRIVATE addrtop_decode)
add_dependencies(pattern_variants stepper)
