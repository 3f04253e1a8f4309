find_program(BPF_CLANG NAMES clang REQUIRED)
find_program(BPFTOOL NAMES bpftool HINTS /usr/sbin REQUIRED)

# Compiles SOURCE and embeds it in NAME.skel.h, which users of the target NAME can include.
function(add_bpf_skeleton name source)
  set(architecture x86)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
    set(architecture arm64)
  endif()
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${name})
  file(MAKE_DIRECTORY ${folder})
  # Every run has the BTF in memory. Under the mapped path clang finds no source, and so puts only
  # the numbers of the lines in.
  add_custom_command(
    OUTPUT ${folder}/${name}.skel.h
    COMMAND ${BPF_CLANG} -target bpf -mcpu=v3 -O2 -g ${ADDRTOP_WARNINGS} -D__TARGET_ARCH_${architecture}
            --sysroot=${CMAKE_SYSROOT}/ -idirafter ${CMAKE_SYSROOT}/usr/include/${CMAKE_LIBRARY_ARCHITECTURE}
            -gno-column-info -fdebug-prefix-map=${PROJECT_SOURCE_DIR}=/addrtop
            -MD -MF ${folder}/${name}.d -MT ${folder}/${name}.skel.h
            -c ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${folder}/with-dwarf.o
    # Linking drops the DWARF and keeps the BTF.
    COMMAND ${BPFTOOL} gen object ${folder}/${name}.o ${folder}/with-dwarf.o
    COMMAND ${BPFTOOL} gen skeleton ${folder}/${name}.o name ${name} > ${folder}/${name}.skel.h
    # Of the C++ compilers, only gcc knows C's name for it.
    COMMAND sed -i s/_Bool/bool/ ${folder}/${name}.skel.h
    DEPENDS ${source}
    DEPFILE ${folder}/${name}.d
    COMMENT "Building BPF skeleton ${name}")
  add_custom_target(${name}_skeleton DEPENDS ${folder}/${name}.skel.h)
  add_library(${name} INTERFACE)
  add_dependencies(${name} ${name}_skeleton)
  target_include_directories(${name} SYSTEM INTERFACE ${folder})
  target_link_libraries(${name} INTERFACE PkgConfig::libbpf)
endfunction()

add_bpf_skeleton(sampler_bpf sampler.bpf.c)
add_bpf_skeleton(allocs_bpf allocs.bpf.c)
add_bpf_skeleton(mapping_probes_bpf mapping_probes.bpf.c)
add_bpf_skeleton(name_probes_bpf name_probes.bpf.c)
