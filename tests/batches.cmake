# Most of a test's compile time goes into Catch2 and the JSON library, which a batch shares.
set_target_properties(test_cases addrtop_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
target_compile_options(test_needs INTERFACE -Wno-shadow $<$<CXX_COMPILER_ID:GNU>:-Wshadow=local>)

function(compile_together name)
  set(index 0)
  foreach(source ${ARGN})
    set(batch 0)
    if(ADDRTOP_UNITY_SIZE)
      math(EXPR batch "${index} / ${ADDRTOP_UNITY_SIZE}")
    endif()
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${name}_${batch})
    math(EXPR index "${index} + 1")
  endforeach()
endfunction()

# To most of these tests `addrtop` is the program, so they cannot meet the product's namespace.
file(GLOB of_program end_to_end/*.cc vm/*.cc)
set(of_parts ${of_program})
set(uses_parts "/(agent|fault_sweep|html|marks|metadata|ranking|sharing_rules|top)_test")
list(FILTER of_parts INCLUDE REGEX ${uses_parts})
list(FILTER of_program EXCLUDE REGEX ${uses_parts})
compile_together(program ${of_program})

file(GLOB of_units unit/*.cc)
compile_together(parts ${of_parts} ${of_units})

# A sanitized build compiles the paths again.
list(FILTER support_sources EXCLUDE REGEX "/paths\\.cc$")
compile_together(support ${support_sources})
