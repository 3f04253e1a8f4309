# One program as each compiler and each form of DWARF gives it.
find_program(NAMES_GCC g++ REQUIRED)
find_program(NAMES_CLANG clang++ REQUIRED)

# Before Armv8.1 an atomic operation is a call into libgcc, whose function then has the access.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64")
  set(inline_atomics -march=armv8.1-a)
endif()

function(add_places name compiler)
  add_custom_command(
    OUTPUT ${name}
    COMMAND ${compiler} -std=c++20 -O2 -fno-omit-frame-pointer -Wl,-z,now ${inline_atomics} ${ARGN} -o ${name}
            ${CMAKE_CURRENT_SOURCE_DIR}/places.cc ${CMAKE_CURRENT_SOURCE_DIR}/far_class.cc
    DEPENDS places.cc far_class.cc far_class.h truth.h)
  add_custom_target(names_${name} ALL DEPENDS ${name})
endfunction()

add_places(gcc5 ${NAMES_GCC} -gdwarf-5)
add_places(gcc4 ${NAMES_GCC} -gdwarf-4 -gz -no-pie -Wl,--build-id=none)
add_places(gcc_split ${NAMES_GCC} -g -gsplit-dwarf -static-pie)
add_places(clang5 ${NAMES_CLANG} -gdwarf-5)
add_places(clang4 ${NAMES_CLANG} -gdwarf-4 -fdebug-types-section -no-pie)

add_executable(lives lives.cc)
target_compile_options(lives PRIVATE -g -O1)
target_link_libraries(lives PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

add_executable(moves moves.cc)

foreach(name apple lemon)
  add_library(${name} MODULE plugin.cc)
  target_compile_options(${name} PRIVATE -g -O1)
  target_compile_definitions(${name} PRIVATE FUNCTION=touch_${name} VARIABLE=${name}s)
endforeach()
