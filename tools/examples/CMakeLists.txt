# A project of its own, built against an installed libaddrtop: one program for each source file.
cmake_minimum_required(VERSION 3.25)
project(addrtop_examples LANGUAGES C CXX)

find_package(addrtop REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.c *.cc)
foreach(source ${sources})
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE addrtop::addrtop)
endforeach()
