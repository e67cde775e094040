target_sources(samewise_conformance PRIVATE listing.cpp message.cpp worker.cpp)
target_link_libraries(samewise_conformance PRIVATE ${CMAKE_DL_LIBS})

add_executable(samewise_worker contract.cpp guarded_buffer.cpp interposer.cpp main.cpp)
target_link_libraries(samewise_worker PRIVATE samewise::conformance)
# It starts again after each crash, so it loads none of the suite's libraries that it does not use.
target_link_options(samewise_worker PRIVATE LINKER:--as-needed)
samewise_compile_quickly(samewise_worker)
set_target_properties(samewise_worker PROPERTIES
  OUTPUT_NAME samewise-worker RUNTIME_OUTPUT_DIRECTORY ${SAMEWISE_PLUGIN_DIR})
add_dependencies(samewise_plugins samewise_worker)
install(TARGETS samewise_worker DESTINATION ${CMAKE_INSTALL_LIBDIR}/samewise)
