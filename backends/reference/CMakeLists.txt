samewise_add_plugin(reference
  backend.cpp
  call.cpp
  elements.cpp
  matrix_product.cpp
  ops/arithmetic.cpp
  ops/attention.cpp
  ops/contraction.cpp
  ops/conversion.cpp
  ops/functions.cpp
  ops/indexing.cpp
  ops/logic.cpp
  ops/movement.cpp
  ops/normalisation.cpp
  ops/random.cpp
  ops/recurrent.cpp
  ops/reduction.cpp
  ops/resize.cpp
  ops/windows.cpp
)
target_include_directories(samewise_reference PRIVATE .)
target_compile_definitions(samewise_reference PRIVATE SAMEWISE_VERSION="${PROJECT_VERSION}")
target_compile_options(samewise_reference PRIVATE -fno-math-errno)

if(SAMEWISE_TESTS)
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(MPFR REQUIRED IMPORTED_TARGET mpfr)
  samewise_add_tests(reference
    SOURCES
      tests/array.cpp
      tests/contraction_test.cpp
      tests/elementwise_test.cpp
      tests/movement_test.cpp
      tests/mpfr_test.cpp
      tests/reduction_test.cpp
    LIBRARIES samewise::samewise PkgConfig::MPFR
    NEEDS samewise_reference)
endif()
