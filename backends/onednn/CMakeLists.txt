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

set(vector_kernels kernels/tiles.cpp kernels/training.cpp kernels/vector.cpp)
samewise_add_plugin(onednn
  ${vector_kernels}
  dnnl/device_state.cpp
  dnnl/float_state.cpp
  dnnl/memory.cpp
  dnnl/primitive.cpp
  fuse/activations.cpp
  fuse/batch_norm.cpp
  fuse/concats.cpp
  fuse/epilogues.cpp
  fuse/groups.cpp
  fuse/steps.cpp
  gemm/bf16.cpp
  gemm/conv.cpp
  gemm/gemm.cpp
  gemm/integer_panels.cpp
  gemm/panels.cpp
  gemm/schedule.cpp
  gemm/weight_grad.cpp
  gemm/winograd.cpp
  gemm/worker.cpp
  kernels/conversions.cpp
  kernels/integers.cpp
  kernels/walk.cpp
  lower/attention.cpp
  lower/batch_norm.cpp
  lower/bytecode.cpp
  lower/chain.cpp
  lower/conv.cpp
  lower/conv_geometry.cpp
  lower/elementwise.cpp
  lower/indexing.cpp
  lower/integer_contraction.cpp
  lower/lowering.cpp
  lower/matmul.cpp
  lower/movement.cpp
  lower/normalisation.cpp
  lower/ordering.cpp
  lower/pooling.cpp
  lower/random.cpp
  lower/reduction.cpp
  lower/resize.cpp
  plan/placement.cpp
  plan/plan.cpp
  plugin.cpp)
target_include_directories(samewise_onednn PRIVATE .)
target_compile_definitions(samewise_onednn PRIVATE SAMEWISE_VERSION="${PROJECT_VERSION}")
# Buffers and registers hold one type after another, and copies move floats as integers.
target_compile_options(samewise_onednn PRIVATE -fno-strict-aliasing)
target_link_libraries(samewise_onednn
  PRIVATE DNNL::dnnl hwy::hwy sleef::sleef OpenMP::OpenMP_CXX)
# Highway compiles these once for each instruction set, by having them include themselves.
set_source_files_properties(${vector_kernels} PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON)

# A sanitizer's build is run where it is made, and finds nothing in code that this CPU cannot run.
if(SAMEWISE_SANITIZE)
  file(STRINGS /proc/cpuinfo has_avx512 REGEX avx512f LIMIT_COUNT 1)
  if(NOT has_avx512)
    set_source_files_properties(${vector_kernels} PROPERTIES
      COMPILE_DEFINITIONS SAMEWISE_WITHOUT_AVX512)
  endif()
endif()

samewise_add_tests(onednn
  SOURCES
    tests/fusion_test.cpp
    tests/harness.cpp
    tests/layout_test.cpp
    tests/pattern_test.cpp
    tests/gemm_test.cpp
    tests/program_test.cpp
    tests/quirk_test.cpp
    tests/reuse_test.cpp
    tests/training_test.cpp
    tests/looser_modes_test.cpp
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
