include(${CMAKE_CURRENT_LIST_DIR}/addrtopTargets.cmake)
