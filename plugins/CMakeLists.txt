# What a backend builds against: the ABI's headers and the C++ SDK, but never libsamewise.
add_library(samewise_plugin INTERFACE)
add_library(samewise::plugin ALIAS samewise_plugin)
target_include_directories(samewise_plugin INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/sdk/include>)
target_link_libraries(samewise_plugin INTERFACE samewise::headers)
install(DIRECTORY sdk/include/ TYPE INCLUDE)

samewise_add_plugin(legacy examples/legacy.c)
target_link_libraries(samewise_legacy PRIVATE m)

# What `samewise new` fills in.
foreach(file backend.c CMakeLists.txt pyproject.toml.in)
  configure_file(template/${file} ${SAMEWISE_PLUGIN_DIR}/template/${file} COPYONLY)
  install(FILES template/${file} DESTINATION ${CMAKE_INSTALL_LIBDIR}/samewise/template)
endforeach()

samewise_add_tests(sdk
  SOURCES tests/subgraph_test.cpp tests/view_test.cpp
  LIBRARIES samewise::plugin samewise::samewise)
