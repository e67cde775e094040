set(sources narrow_precision.cpp pass_search.cpp rewritten.cpp runner.cpp runner_name.cpp
            script_bounds.cpp)
target_sources(samewise_conformance PRIVATE ${sources})
set_source_files_properties(${sources} TARGET_DIRECTORY samewise_conformance
  PROPERTIES UNITY_GROUP runners)

file(GLOB scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/python python/*.py)
foreach(script ${scripts})
  configure_file(python/${script} ${SAMEWISE_PLUGIN_DIR}/runners/${script} COPYONLY)
  install(FILES python/${script} DESTINATION ${CMAKE_INSTALL_LIBDIR}/samewise/runners)
endforeach()
