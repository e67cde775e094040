if(NOT SAMEWISE_TESTS)
  return()
endif()

samewise_add_tests(conformance
  SOURCES suite/cases_test.cpp suite/causes_test.cpp suite/control_test.cpp suite/judge_test.cpp
    suite/records_test.cpp
  LIBRARIES samewise::conformance
  NEEDS samewise_plugins)
samewise_add_plugin(halving TEST_ONLY suite/halving.c)
target_link_libraries(samewise_halving PRIVATE m)
set_tests_properties(conformance PROPERTIES COST 300)  # The longest under ASan, so it starts first.
samewise_add_pytest(conform suite)

samewise_add_plugin(breaker TEST_ONLY workers/breaker.c)
target_link_libraries(samewise_breaker PRIVATE m Threads::Threads)
samewise_add_tests(workers
  SOURCES workers/worker_test.cpp
  LIBRARIES samewise::conformance
  NEEDS samewise_breaker samewise_worker)

samewise_add_tests(runners
  SOURCES runners/latitude_test.cpp runners/round_trip_test.cpp
  LIBRARIES samewise::conformance
  NEEDS samewise_reference)
samewise_add_pytest(runners_python runners)

samewise_add_pytest(diff diff command)
samewise_add_pytest(conversion conversion)
samewise_add_pytest(reports reports)
samewise_add_pytest(nearby nearby)
samewise_add_pytest(reported reported)

samewise_without_fake_stack(conformance runners)
if(TEST diff)
  samewise_without_fake_stack(diff)
endif()
