target_sources(samewise_conformance PRIVATE latitude.cpp runner.cpp)
target_link_libraries(samewise_conformance PUBLIC samewise::onnx)

foreach(script external_weights.py onnx_labels.py onnxruntime_runner.py openvino_runner.py
               peer_telemetry.py runner_worker.py)
  configure_file(python/${script} ${SAMEWISE_PLUGIN_DIR}/runners/${script} COPYONLY)
  install(FILES python/${script} DESTINATION ${CMAKE_INSTALL_LIBDIR}/samewise/runners)
endforeach()

samewise_add_tests(runners
  SOURCES tests/latitude_test.cpp tests/round_trip_test.cpp
  LIBRARIES samewise::conformance
  NEEDS samewise_reference)
samewise_add_pytest(runners_python tests)
