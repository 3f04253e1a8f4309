# The floors and the inputs of tools/bench.
add_executable(fault_loop fault_loop.cc)

add_bpf_skeleton(least_bpf least.bpf.c)
add_executable(bpf_floor bpf_floor.cc)
target_link_libraries(bpf_floor PRIVATE least_bpf addrtop_capture)

add_executable(rank_floor rank_floor.cc)
target_link_libraries(rank_floor PRIVATE addrtop_formats)

add_executable(lengthen_run lengthen_run.cc)
target_link_libraries(lengthen_run PRIVATE addrtop_formats)

add_executable(visit_objects visit_objects.cc)
target_compile_options(visit_objects PRIVATE -O2 -g)

add_executable(replay_floor replay_floor.cc)
target_link_libraries(replay_floor PRIVATE addrtop_run)

set(test_support ${PROJECT_SOURCE_DIR}/tests/support)
add_executable(make_samples make_samples.cc ${test_support}/perf_data.cc ${test_support}/spe_data.cc)
target_include_directories(make_samples PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(make_samples PRIVATE PkgConfig::libzstd)

add_executable(spe_paths spe_paths.cc ${test_support}/spe_data.cc)
target_include_directories(spe_paths PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(spe_paths PRIVATE addrtop_capture)

add_custom_target(benchmarks DEPENDS visit_objects fault_loop bpf_floor rank_floor replay_floor make_samples spe_paths
                                     lengthen_run read_cost steps demo)

add_executable(count_items count_items.cc)
target_compile_options(count_items PRIVATE -O2 -g)
target_link_libraries(count_items PRIVATE Threads::Threads)
add_dependencies(benchmarks count_items)
