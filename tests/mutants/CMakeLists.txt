# The mutants break memory rules on purpose, so no sanitizer may see them. Some slip as on x86.
if(NOT SAMEWISE_TESTS OR SAMEWISE_SANITIZE OR NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  return()
endif()

samewise_add_plugin(mutants TEST_ONLY
  contract.cpp
  contractions.cpp
  formulas.cpp
  fusion.cpp
  gradients.cpp
  indices.cpp
  integers.cpp
  nan.cpp
  plugin.cpp
  reductions.cpp
  rounding.cpp
  strides.cpp
  sums.cpp
  windows.cpp
)
target_link_libraries(samewise_mutants PRIVATE ${CMAKE_DL_LIBS})
target_link_options(samewise_mutants PRIVATE -s)
samewise_compile_quickly(samewise_mutants)
# The score's time goes into these.
set_source_files_properties(contract.cpp contractions.cpp sums.cpp PROPERTIES
  COMPILE_OPTIONS -O3)

# Copies, because the loader takes links to one file for one library.
set(copy_script ${CMAKE_CURRENT_SOURCE_DIR}/copy_mutants.cmake)
set(manifest ${CMAKE_CURRENT_SOURCE_DIR}/manifest.toml)
set_property(TARGET samewise_mutants APPEND PROPERTY LINK_DEPENDS ${manifest} ${copy_script})
add_custom_command(TARGET samewise_mutants POST_BUILD
  COMMAND ${CMAKE_COMMAND} -D LIBRARY=$<TARGET_FILE:samewise_mutants> -D MANIFEST=${manifest}
          -D FOLDER=${SAMEWISE_TEST_PLUGIN_DIR}/mutants -P ${copy_script}
  VERBATIM)

samewise_add_pytest(mutants test_score.py)
