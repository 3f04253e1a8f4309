pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-core)
pkg_check_modules(libcap REQUIRED IMPORTED_TARGET libcap)

add_part(agent PUBLIC addrtop_capture addrtop_analysis PRIVATE PkgConfig::prometheus PkgConfig::libcap)
set_source_files_properties(exposition.cc PROPERTIES
                            COMPILE_DEFINITIONS ADDRTOP_VERSION="${PROJECT_VERSION}")
