# The page's own files become string literals. The scripts run in this order, as one.
set(scripts elements.js tips.js tables.js heat_map.js latency.js flame_graph.js layouts.js annotation.js
    working_set.js numa.js sections.js)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page.html page.css ${scripts})
file(READ page.html page)
file(READ page.css style)
set(script "")
foreach(name ${scripts})
  file(READ ${name} text)
  string(APPEND script "${text}")
endforeach()
string(CONFIGURE "${page}" page @ONLY)
configure_file(page_text.cc.in page_text.cc @ONLY)
target_sources(addrtop_html PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/page_text.cc)
