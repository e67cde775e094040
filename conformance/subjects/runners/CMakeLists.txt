target_sources(samewise_conformance PRIVATE latitude.cpp runner.cpp)

foreach(script external_weights.py onnx_labels.py onnxruntime_runner.py openvino_runner.py
               peer_telemetry.py runner_worker.py)
  configure_file(python/${script} ${SAMEWISE_PLUGIN_DIR}/runners/${script} COPYONLY)
  install(FILES python/${script} DESTINATION ${CMAKE_INSTALL_LIBDIR}/samewise/runners)
endforeach()
