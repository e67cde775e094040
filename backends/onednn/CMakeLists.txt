find_package(OpenMP QUIET COMPONENTS CXX)
find_package(dnnl 3.4 QUIET CONFIG)
find_package(hwy 1.3 QUIET CONFIG)
find_package(sleef QUIET CONFIG)
foreach(package OpenMP dnnl hwy sleef)
  if(NOT ${package}_FOUND)
    samewise_note("onednn backend: left out, because the package ${package} was not found")
    return()
  endif()
endforeach()
if(NOT DNNL_CPU_RUNTIME STREQUAL "OMP" OR NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  samewise_note("onednn backend: left out, because it needs x86-64 and oneDNN's OpenMP build")
  return()
endif()
samewise_note("onednn backend: oneDNN ${dnnl_VERSION}, Highway ${hwy_VERSION}")

file(GLOB sources CONFIGURE_DEPENDS
  plugin.cpp dnnl/*.cpp fuse/*.cpp gemm/*.cpp kernels/*.cpp lower/*.cpp plan/*.cpp)
samewise_add_plugin(onednn ${sources})
target_include_directories(samewise_onednn PRIVATE .)
target_compile_definitions(samewise_onednn PRIVATE SAMEWISE_VERSION="${PROJECT_VERSION}")
# Buffers and registers hold one type after another, and copies move floats as integers.
target_compile_options(samewise_onednn PRIVATE -fno-strict-aliasing)
# Otherwise a loop that compares floats is not vectorised. No result changes.
target_compile_options(samewise_onednn PRIVATE -fno-trapping-math)
target_link_libraries(samewise_onednn
  PRIVATE DNNL::dnnl hwy::hwy sleef::sleef OpenMP::OpenMP_CXX)
# Highway compiles these once for each instruction set, by having them include themselves.
set(vector_kernels
  kernels/bytes.cpp kernels/copy.cpp kernels/packed.cpp kernels/row_product.cpp kernels/tiles.cpp
  kernels/training.cpp kernels/vector.cpp)
set_source_files_properties(${vector_kernels} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# A sanitizer's build is run where it is made, and finds nothing in code that this CPU cannot run.
if(SAMEWISE_SANITIZE)
  # These checks of each inlined vector would triple the time to compile. Those of bounds stay.
  set_source_files_properties(${vector_kernels} PROPERTIES COMPILE_OPTIONS
    "-fno-sanitize-address-use-after-scope;-fno-sanitize=null,pointer-overflow,alignment,object-size,vptr")
  file(STRINGS /proc/cpuinfo has_avx512 REGEX avx512f LIMIT_COUNT 1)
  # Races do not depend on the instruction set.
  if(NOT has_avx512 OR SAMEWISE_SANITIZE STREQUAL "thread")
    set_source_files_properties(${vector_kernels} PROPERTIES
      COMPILE_DEFINITIONS SAMEWISE_WITHOUT_AVX512)
  endif()
endif()

file(GLOB tests CONFIGURE_DEPENDS tests/*.cpp)
samewise_add_tests(onednn
  SOURCES ${tests}
  LIBRARIES samewise::samewise OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS}
  NEEDS samewise_onednn samewise_reference)
if(SAMEWISE_TESTS)
  target_compile_definitions(onednn_tests PRIVATE ONEDNN_PLUGIN="$<TARGET_FILE:samewise_onednn>")
  add_test(NAME onednn_library COMMAND onednn_tests)
  set_tests_properties(onednn_library PROPERTIES
    LABELS "native;library" TIMEOUT 900 ENVIRONMENT ONEDNN_TESTS_LIBRARY=1)
  foreach(isa AVX2 SSE41)
    add_test(NAME onednn_${isa} COMMAND onednn_tests)
    add_test(NAME onednn_library_${isa} COMMAND onednn_tests)
    set_tests_properties(onednn_${isa} onednn_library_${isa} PROPERTIES
      LABELS "native;library" TIMEOUT 900 ENVIRONMENT ONEDNN_MAX_CPU_ISA=${isa})
    set_property(TEST onednn_library_${isa} APPEND PROPERTY ENVIRONMENT ONEDNN_TESTS_LIBRARY=1)
  endforeach()
endif()
