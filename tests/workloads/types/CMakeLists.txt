# Code whose types are known, from each compiler. Only the meters are run; the shops are only read.
add_custom_target(type_workloads ALL)
set(here ${CMAKE_CURRENT_SOURCE_DIR})

function(add_built name sources)
  add_custom_command(OUTPUT ${name} COMMAND ${ARGN} -o ${name} DEPENDS ${sources})
  target_sources(type_workloads PRIVATE ${name})
endfunction()

# A library may lack abseil's symbols, which are not installed for arm64.
function(add_shop name)
  add_built(shop-${name} "shop.cc;shop.h;shop_apart.cc" ${ARGN} -std=c++20 -O2 -g -DNDEBUG
            -shared -fPIC -Wl,-Bsymbolic ${here}/shop.cc ${here}/shop_apart.cc)
endfunction()

foreach(compiler gcc clang)
  string(REPLACE gcc g program ${compiler}++)
  find_program(TYPES_${compiler} ${program} REQUIRED)
  add_shop(${compiler} ${TYPES_${compiler}})
  add_shop(${compiler}-lto ${TYPES_${compiler}} -flto -fno-semantic-interposition)
  add_built(meter-${compiler} meter.cc ${TYPES_${compiler}} -std=c++20 -O2 -g -pthread ${here}/meter.cc)
endforeach()

# The tests of these four skip without their compiler.
find_program(TYPES_arm64 aarch64-linux-gnu-g++)
if(TYPES_arm64)
  # Before Armv8.1, an atomic operation is a call into libgcc.
  add_shop(gcc-arm64 ${TYPES_arm64} -march=armv8.1-a)
  add_shop(clang-arm64 ${TYPES_clang} --target=aarch64-linux-gnu -march=armv8.1-a)
endif()

# Per-CPU data starts at 0 before Linux 6.15, and within the image since.
find_program(TYPES_pahole pahole)
if(TYPES_pahole AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64")
  foreach(section 0 0xffffffff83000000)
    add_built(kernel-${section} "kernel.c;kernel.lds" ${TYPES_gcc} -x c -O2 -g -mcmodel=kernel -fno-pic -no-pie -nostdlib
              -Wl,--build-id=none,--defsym=per_cpu_start=${section},-T,${here}/kernel.lds
              ${here}/kernel.c)
    add_custom_command(OUTPUT kernel-${section}.btf DEPENDS kernel-${section}
                       COMMAND ${TYPES_pahole} --btf_encode_detached=kernel-${section}.btf kernel-${section})
    target_sources(type_workloads PRIVATE kernel-${section}.btf)
  endforeach()
endif()

find_program(TYPES_rust rustc)
if(TYPES_rust)
  add_built(shop-rust shop.rs ${TYPES_rust} --edition=2021 -Copt-level=3 -g --crate-type=cdylib
            ${here}/shop.rs)
endif()

find_program(TYPES_go go)
if(TYPES_go)
  foreach(architecture amd64 arm64)
    add_custom_command(
      OUTPUT shop-go-${architecture}
      COMMAND ${CMAKE_COMMAND} -E env GOARCH=${architecture}
              ${TYPES_go} build -o shop-go-${architecture} ${here}/shop.go
      DEPENDS shop.go)
    target_sources(type_workloads PRIVATE shop-go-${architecture})
  endforeach()
endif()
