# Without landing pads, a function's first instruction is its access.
foreach(name shop shop_without_dwarf)
  add_executable(${name} shop.cc)
  target_compile_options(${name} PRIVATE -O2 -fcf-protection=none)
  target_link_options(${name} PRIVATE -Wl,--build-id)
  target_link_libraries(${name} PRIVATE Threads::Threads)
endforeach()
target_compile_options(shop PRIVATE -g)
target_compile_options(shop_without_dwarf PRIVATE -g0)
