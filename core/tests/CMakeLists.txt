samewise_add_tests(core
  SOURCES control_test.cpp device_test.cpp donation_test.cpp graph_test.cpp loader_test.cpp mock.cpp
    placement_test.cpp profile_test.cpp run_test.cpp
  LIBRARIES samewise::samewise dlpack::dlpack ${CMAKE_DL_LIBS}
  NEEDS samewise_backends)
set_target_properties(core_tests PROPERTIES UNITY_BUILD ON)

samewise_add_tests(gradient
  SOURCES finite_difference_test.cpp gradient_cases.cpp gradient_test.cpp
  LIBRARIES samewise::samewise NEEDS samewise_reference)
set_target_properties(gradient_tests PROPERTIES UNITY_BUILD ON)

samewise_add_tests(threads
  SOURCES threads_test.cpp LIBRARIES samewise::samewise NEEDS samewise_backends)

# The sanitizers bring their own operator new.
if(NOT SAMEWISE_SANITIZE)
  samewise_add_tests(allocation
    SOURCES allocation_test.cpp LIBRARIES samewise::samewise NEEDS samewise_backends)
  set_target_properties(allocation_tests PROPERTIES ENABLE_EXPORTS ON)
endif()

samewise_add_pytest(exports test_exports.py)
