# The programs with which a capture learns kernel symbols and the stacks of short-lived threads.
get_directory_property(bpf_arch DIRECTORY ${PROJECT_SOURCE_DIR}/bpf DEFINITION bpf_arch)
add_bpf_skeleton(name_probes_bpf ../../bpf/name_probes.bpf.c ${bpf_arch})
target_link_libraries(addrtop_capture PRIVATE name_probes_bpf)
