# samewise::samewise   for frontends, in C or C++
# samewise::onnx       the ONNX frontend, in C++
# samewise::plugin     for backends; see samewise_add_plugin
# samewise::cli        the `samewise` command

include(CMakeFindDependencyMacro)
find_dependency(Threads)
if(TARGET samewise::plugin)
  return()
endif()
include(${CMAKE_CURRENT_LIST_DIR}/samewise-targets.cmake)

if(CMAKE_CXX_COMPILER_LOADED)
  set_property(TARGET samewise::samewise samewise::plugin APPEND PROPERTY
    INTERFACE_COMPILE_FEATURES cxx_std_20)
endif()
# A contracted multiply-add would change the bits of exact ops.
set_property(TARGET samewise::plugin APPEND PROPERTY INTERFACE_COMPILE_OPTIONS
  $<$<COMPILE_LANGUAGE:C,CXX>:-ffp-contract=off>)
# LINKER: would split the path at a comma.
set_property(TARGET samewise::plugin APPEND PROPERTY INTERFACE_LINK_OPTIONS
  "$<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,MODULE_LIBRARY>:SHELL:-Xlinker \"--version-script=${CMAKE_CURRENT_LIST_DIR}/plugin.map\">")

# samewise_add_plugin(NAME SOURCES...) builds libsamewise_NAME.so, as the target samewise_NAME. A
# missing symbol is an error when it is linked, and not only when it is loaded.
function(samewise_add_plugin name)
  add_library(samewise_${name} MODULE ${ARGN})
  target_link_libraries(samewise_${name} PRIVATE samewise::plugin)
  target_link_options(samewise_${name} PRIVATE LINKER:--no-undefined)
endfunction()
