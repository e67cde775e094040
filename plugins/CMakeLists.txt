# What a backend builds against: the ABI's headers and the C++ SDK, but never libsamewise.
add_library(samewise_plugin INTERFACE)
add_library(samewise::plugin ALIAS samewise_plugin)
target_include_directories(samewise_plugin INTERFACE sdk/include)
target_link_libraries(samewise_plugin INTERFACE samewise::headers)
install(DIRECTORY sdk/include/ TYPE INCLUDE)

samewise_add_plugin(legacy examples/legacy.c)
target_link_libraries(samewise_legacy PRIVATE m)
