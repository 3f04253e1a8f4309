find_package(zydis REQUIRED)
add_part(decode PUBLIC addrtop_symbols PRIVATE Zydis::Zydis PkgConfig::libdw)
target_link_libraries(addrtop_capture PRIVATE addrtop_decode)
