# By both compilers, whichever builds the rest.
find_program(UNWIND_GCC g++ REQUIRED)
find_program(UNWIND_CLANG clang++ REQUIRED)

function(add_calls_workload name compiler)
  add_custom_command(
    OUTPUT ${name}
    COMMAND ${compiler} -std=c++17 -O2 -fomit-frame-pointer -pthread ${ARGN}
            ${CMAKE_CURRENT_SOURCE_DIR}/calls.cc -o ${name}
    DEPENDS calls.cc)
  add_custom_target(unwind_${name} ALL DEPENDS ${name})
endfunction()

add_calls_workload(calls-gcc ${UNWIND_GCC} -g)
add_calls_workload(calls-clang ${UNWIND_CLANG} -g -fno-pie -no-pie)
add_calls_workload(calls-stripped ${UNWIND_GCC} -s)
add_calls_workload(calls-pointers ${UNWIND_GCC} -g -fno-omit-frame-pointer)
set(without_eh_frame -fno-exceptions -fno-asynchronous-unwind-tables -fno-unwind-tables)
add_calls_workload(calls-debug-frame ${UNWIND_GCC} -g ${without_eh_frame})
add_calls_workload(calls-no-tables ${UNWIND_GCC} ${without_eh_frame})

find_program(UNWIND_GO go)
if(UNWIND_GO)
  add_custom_command(
    OUTPUT calls-go
    COMMAND ${UNWIND_GO} build -ldflags=-s -o calls-go ${CMAKE_CURRENT_SOURCE_DIR}/calls.go
    DEPENDS calls.go)
  add_custom_target(unwind_calls-go ALL DEPENDS calls-go)
endif()
