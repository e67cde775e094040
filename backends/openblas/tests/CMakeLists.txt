if(NOT SAMEWISE_TESTS)
  return()
endif()

samewise_add_tests(openblas
  SOURCES openblas_test.cpp ../gemm.cpp
  LIBRARIES samewise::samewise samewise::plugin samewise_blas
  NEEDS samewise_openblas samewise_reference)

set(level full)
if(SAMEWISE_SANITIZE)
  set(level quick)
endif()
add_test(NAME openblas_conforms
  COMMAND samewise_cli conform --backends openblas --ops matmul,conv --level ${level})
set_tests_properties(openblas_conforms PROPERTIES LABELS native TIMEOUT 900)
