samewise_add_tests(core
  SOURCES axes_test.cpp control_test.cpp device_test.cpp donation_test.cpp graph_test.cpp
    loader_test.cpp mock.cpp placement_test.cpp profile_test.cpp run_test.cpp
  LIBRARIES samewise::samewise dlpack::dlpack ${CMAKE_DL_LIBS}
  NEEDS samewise_backends)

samewise_add_tests(gradient
  SOURCES finite_difference_test.cpp gradient_cases.cpp gradient_test.cpp
  LIBRARIES samewise::samewise NEEDS samewise_reference)

# These reach inside core, as to change the op table, so they are linked with core's own objects.
samewise_add_tests(opset
  SOURCES cpu_quota_test.cpp opset_test.cpp record_test.cpp $<TARGET_OBJECTS:samewise_core>
  LIBRARIES samewise::headers samewise_boost OpenMP::OpenMP_CXX Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(opset_tests PRIVATE ../src ${PROJECT_SOURCE_DIR}/frontends/cpp/include)

samewise_add_tests(threads
  SOURCES threads_test.cpp soak.cpp LIBRARIES samewise::samewise NEEDS samewise_backends)

# The sanitizers bring their own operator new.
if(NOT SAMEWISE_SANITIZE)
  samewise_add_tests(allocation
    SOURCES allocation_test.cpp LIBRARIES samewise::samewise NEEDS samewise_backends)
  set_target_properties(allocation_tests PROPERTIES ENABLE_EXPORTS ON)
endif()

samewise_add_pytest(exports test_exports.py)
if(NOT SAMEWISE_SANITIZE)
  samewise_add_pytest(abi ../abi/tests)
endif()
