add_part(unwind PUBLIC addrtop_symbols PkgConfig::libdw)
