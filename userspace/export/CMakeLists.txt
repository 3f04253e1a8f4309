find_package(ZLIB REQUIRED)
find_path(PROTOZERO protozero/pbf_writer.hpp REQUIRED)

add_part(export PUBLIC addrtop_formats PRIVATE addrtop_symbols ZLIB::ZLIB)
target_include_directories(addrtop_export SYSTEM PRIVATE ${PROTOZERO})
