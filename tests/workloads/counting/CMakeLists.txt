add_executable(cxx_interface cxx_interface.cc)
target_link_libraries(cxx_interface PRIVATE addrtop::addrtop)
