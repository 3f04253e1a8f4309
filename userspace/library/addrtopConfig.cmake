include(${CMAKE_CURRENT_LIST_DIR}/addrtopTargets.cmake)

# A compiled Fortran module suits only the compiler that made it, so the user's project builds it.
if(CMAKE_Fortran_COMPILER_LOADED AND NOT TARGET addrtop_fortran)
  get_target_property(_addrtop_headers addrtop::addrtop INTERFACE_INCLUDE_DIRECTORIES)
  set(_addrtop_modules ${CMAKE_CURRENT_BINARY_DIR}/addrtop_modules)
  add_library(addrtop_fortran STATIC EXCLUDE_FROM_ALL "${_addrtop_headers}/addrtop/addrtop.f90")
  set_target_properties(addrtop_fortran PROPERTIES POSITION_INDEPENDENT_CODE ON
                        Fortran_FORMAT FREE Fortran_MODULE_DIRECTORY "${_addrtop_modules}")
  target_include_directories(addrtop_fortran INTERFACE "${_addrtop_modules}")
  target_link_libraries(addrtop_fortran PRIVATE addrtop::addrtop)
  add_library(addrtop::fortran ALIAS addrtop_fortran)
  unset(_addrtop_headers)
  unset(_addrtop_modules)
endif()
