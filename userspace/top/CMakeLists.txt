pkg_check_modules(ncursesw REQUIRED IMPORTED_TARGET ncursesw)
add_part(top PUBLIC addrtop_views PRIVATE addrtop_rings PkgConfig::ncursesw)
