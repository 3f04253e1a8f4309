# Most of a test's compile time goes into Catch2 and the JSON library, which a batch shares.
set_target_properties(addrtop_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
target_compile_options(addrtop_tests PRIVATE -Wno-shadow $<$<CXX_COMPILER_ID:GNU>:-Wshadow=local>)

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
file(GLOB of_program end_to_end/*.cc)
set(of_parts ${of_program})
set(uses_parts "/(agent|fault_sweep|html|ranking|sharing_rules)_test")
list(FILTER of_parts INCLUDE REGEX ${uses_parts})
list(FILTER of_program EXCLUDE REGEX ${uses_parts})
list(FILTER of_program EXCLUDE REGEX "/(event_set|file_limits|marks|metadata|planted_files|top)_test")
compile_together(program ${of_program})
compile_together(parts ${of_parts})

file(GLOB of_units unit/*.cc)
list(FILTER of_units EXCLUDE REGEX "/(captured_attrs|spe_decoders)_test")
compile_together(unit ${of_units})
