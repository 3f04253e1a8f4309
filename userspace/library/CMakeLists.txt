include(CMakePackageConfigHelpers)

add_library(addrtop::addrtop ALIAS addrtop_library)
set_target_properties(addrtop_library PROPERTIES
                      OUTPUT_NAME addrtop EXPORT_NAME addrtop
                      # The interface only grows, so the soname does not follow the releases.
                      SOVERSION 1 VERSION 1.${PROJECT_VERSION}
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
                      CXX_VISIBILITY_PRESET hidden
                      LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set(headers ${PROJECT_SOURCE_DIR}/userspace/include)
target_include_directories(addrtop_library PUBLIC $<BUILD_INTERFACE:${headers}>
                           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(addrtop_library INTERFACE cxx_std_20)
# now: no symbol is looked up inside a measured region. nodelete: fork handlers outlive dlclose.
target_link_options(addrtop_library PRIVATE
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
                    LINKER:--as-needed,-z,now,-z,nodelete)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/addrtop)
install(TARGETS addrtop_library EXPORT addrtop)
install(DIRECTORY ${headers}/addrtop TYPE INCLUDE)
install(EXPORT addrtop NAMESPACE addrtop:: FILE addrtopTargets.cmake DESTINATION ${package_folder})
write_basic_package_version_file(addrtopConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES addrtopConfig.cmake ${CMAKE_CURRENT_BINARY_DIR}/addrtopConfigVersion.cmake
        DESTINATION ${package_folder})

# The paths start from the file's own place, so that an installed tree can be moved.
file(RELATIVE_PATH includedir_from_libdir
     ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(addrtop.pc.in addrtop.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/addrtop.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

add_executable(read_cost ${PROJECT_SOURCE_DIR}/tools/workloads/read_cost.cc)
target_link_libraries(read_cost PRIVATE addrtop::addrtop Threads::Threads)
set_target_properties(read_cost PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tools)

# The tests build the examples against an installed tree. These targets are for the linter.
file(GLOB examples CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tools/examples/*.cc)
add_library(examples OBJECT EXCLUDE_FROM_ALL ${examples})
set_target_properties(examples PROPERTIES UNITY_BUILD OFF)
target_link_libraries(examples PRIVATE addrtop::addrtop)
