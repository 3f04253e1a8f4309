add_executable(demo workloads/demo.cc)
add_executable(fault_loop workloads/fault_loop.cc)
