# A project of its own, built against an installed libaddrtop: one program for each source file.
cmake_minimum_required(VERSION 3.25)
project(addrtop_examples LANGUAGES C CXX)

include(CheckLanguage)
check_language(Fortran)
if(CMAKE_Fortran_COMPILER)
  enable_language(Fortran)
endif()

find_package(addrtop REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.c *.cc)
foreach(source ${sources})
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE addrtop::addrtop)
endforeach()

if(TARGET addrtop::fortran)
  add_executable(sample_phases sample_phases.f90)
  target_link_libraries(sample_phases PRIVATE addrtop::fortran)
endif()
