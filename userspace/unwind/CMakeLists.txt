add_part(unwind PUBLIC addrtop_symbols PRIVATE PkgConfig::libdw)
