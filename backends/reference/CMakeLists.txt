file(GLOB sources CONFIGURE_DEPENDS *.cpp ops/*.cpp)
samewise_add_plugin(reference ${sources})
target_include_directories(samewise_reference PRIVATE .)
target_compile_definitions(samewise_reference PRIVATE SAMEWISE_VERSION="${PROJECT_VERSION}")
target_compile_options(samewise_reference PRIVATE -fno-math-errno)

if(SAMEWISE_TESTS)
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(MPFR REQUIRED IMPORTED_TARGET mpfr)
  file(GLOB tests CONFIGURE_DEPENDS tests/*.cpp)
  samewise_add_tests(reference
    SOURCES ${tests}
    LIBRARIES samewise::samewise PkgConfig::MPFR
    NEEDS samewise_reference)
endif()
