# What an installation has besides the program and the library, and the Debian package of it all.
set(deploy ${PROJECT_SOURCE_DIR}/tools/deploy)

install(FILES completion.bash RENAME addrtop
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES ${deploy}/addrtop.sysusers RENAME addrtop.conf DESTINATION lib/sysusers.d)
install(FILES ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/CONTRIBUTING.md TYPE DOC)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs TYPE DOC)
install(FILES ${deploy}/daemonset.yaml ${deploy}/dashboard.json ${deploy}/rules.yml
        DESTINATION ${CMAKE_INSTALL_DOCDIR}/examples)
configure_file(install_generated.cmake.in install_generated.cmake @ONLY)
install(SCRIPT ${CMAKE_CURRENT_BINARY_DIR}/install_generated.cmake)

add_subdirectory(static)

set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PACKAGE_CONTACT "The addrtop project <maintainers@addrtop.invalid>")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "memory-access sampler")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "\
addrtop shows which memory a program waits for, and which code touches it. It
samples with Intel PEBS, AMD IBS, Arm SPE, a timer or page faults, and filters
and aggregates the samples in the kernel with eBPF.

This package has the program, the monitoring agent's systemd unit, which is
not enabled, and libaddrtop with its headers.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
# dpkg-shlibdeps cannot see libmicrohttpd and libpfm4, which are loaded on first use. systemd provides
# systemd-sysusers, so only a host without it gets the standalone one.
set(CPACK_DEBIAN_PACKAGE_DEPENDS
    "libmicrohttpd12 (>= 0.9.73), libpfm4, systemd-standalone-sysusers | systemd-sysusers")
string(REGEX MATCH "^[0-9]+" capstone_major ${capstone_VERSION})
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS libcapstone${capstone_major})
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "bash-completion, libdebuginfod1, libipt2, libopencsd1")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA conffiles postinst prerm postrm triggers)
list(TRANSFORM CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/debian/)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

# CPack's own install step would build the tests first under make, and overwrite the manifest of a
# real installation.
configure_file(stage_package.cmake.in stage_package.cmake @ONLY)
set(CPACK_INSTALL_CMAKE_PROJECTS "")
set(CPACK_INSTALL_SCRIPTS ${CMAKE_CURRENT_BINARY_DIR}/stage_package.cmake)
set(CPACK_SET_DESTDIR ON)
include(CPack)

# Unlike CPack's target `package`, this builds only what goes in.
add_custom_target(deb COMMAND ${CMAKE_CPACK_COMMAND} WORKING_DIRECTORY ${PROJECT_BINARY_DIR})
add_dependencies(deb addrtop)
