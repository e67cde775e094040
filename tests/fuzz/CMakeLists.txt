if(NOT SAMEWISE_TESTS AND NOT SAMEWISE_SANITIZE MATCHES fuzzer)
  return()
endif()
find_package(dlpack REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(ONNX REQUIRED CONFIG)
find_package(ZLIB REQUIRED)

set(onnx_sources ${PROJECT_SOURCE_DIR}/frontends/onnx/src)
set(onnx_libraries samewise::onnx ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)

add_library(samewise_fuzz_targets OBJECT
  choices.cpp
  scratch.cpp
  target.cpp
  verdict.cpp
  targets/numpy.cpp
  targets/report.cpp
  targets/safetensors.cpp
  targets/api.cpp
  targets/api_caller.cpp
  targets/api_graph.cpp
  targets/api_operands.cpp
  targets/onnx.cpp
  targets/onnx_mutator.cpp
  targets/onnx_seeds.cpp
  targets/onnx_tensors.cpp)
set_target_properties(samewise_fuzz_targets PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
set_source_files_properties(verdict.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(samewise_fuzz_targets
  PUBLIC . PRIVATE ${PROJECT_SOURCE_DIR} ${onnx_sources})
target_compile_definitions(samewise_fuzz_targets PRIVATE
  ONNX_SEEDS="${CMAKE_CURRENT_SOURCE_DIR}/targets/seeds.onnxtxt")
target_compile_options(samewise_fuzz_targets PRIVATE -O0)
target_link_libraries(samewise_fuzz_targets
  PUBLIC ${onnx_libraries} onnx_test_data dlpack::dlpack fmt::fmt ZLIB::ZLIB ${LIBZIP_LIBRARY})

if(SAMEWISE_SANITIZE MATCHES fuzzer)
  # Of the conformance library, only what reads and writes reports.
  set(reports cases/case.cpp judge/numbers.cpp driver/shards.cpp reports/report.cpp
    reports/baseline.cpp reports/html.cpp
    reports/json_writer.cpp reports/junit.cpp reports/plots.cpp reports/printable.cpp
    reports/json_reader.cpp reports/sentences.cpp reports/terminal.cpp)
  list(TRANSFORM reports PREPEND ${PROJECT_SOURCE_DIR}/conformance/)
  add_library(samewise_fuzz_reports STATIC ${reports} no_cases.cpp)
  target_include_directories(samewise_fuzz_reports PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(samewise_fuzz_reports
    PRIVATE samewise::samewise samewise_boost fmt::fmt nlohmann_json::nlohmann_json)
else()
  add_executable(fuzz_tests seeded.cpp)
  target_link_libraries(fuzz_tests PRIVATE samewise_fuzz_targets samewise::conformance)
  target_compile_options(fuzz_tests PRIVATE -O0)
  set_target_properties(fuzz_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_dependencies(fuzz_tests samewise_reference)
  add_test(NAME fuzz COMMAND fuzz_tests)
  set_tests_properties(fuzz PROPERTIES LABELS native TIMEOUT 900 ENVIRONMENT OMP_NUM_THREADS=1)
  # A sanitizer needs more address space than the test allows.
  if(NOT SAMEWISE_SANITIZE)
    samewise_add_tests(limits
      SOURCES limits_test.cpp
      LIBRARIES samewise::conformance ${onnx_libraries} ZLIB::ZLIB
      NEEDS samewise_reference)
  endif()
  return()
endif()

execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-runtime-dir
  OUTPUT_VARIABLE runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
find_library(LIBFUZZER NAMES clang_rt.fuzzer_no_main clang_rt.fuzzer_no_main-${CMAKE_SYSTEM_PROCESSOR}
  HINTS ${runtime} REQUIRED)
add_executable(samewise_fuzz libfuzzer.cpp)
target_link_libraries(samewise_fuzz PRIVATE samewise_fuzz_targets samewise_fuzz_reports ${LIBFUZZER})
add_dependencies(samewise_fuzz samewise_reference)

foreach(library samewise_core samewise_reference)
  # Clang links the sanitizers' runtime into the program alone.
  target_link_options(${library} PRIVATE LINKER:-z,undefs)
endforeach()
foreach(library samewise_core samewise_reference samewise_onnx_lowerings)
  # To trace each comparison helps with the magic numbers of a file, and only slows these.
  target_compile_options(${library} PRIVATE -fno-sanitize-coverage=trace-cmp)
endforeach()
file(GLOB readers ${PROJECT_SOURCE_DIR}/core/src/files/*.cpp)
set_source_files_properties(${readers} TARGET_DIRECTORY samewise_core PROPERTIES
  COMPILE_OPTIONS -fsanitize-coverage=trace-cmp)
# The edges that count are the product's.
target_compile_options(samewise_fuzz PRIVATE -fno-sanitize=fuzzer-no-link)
target_compile_options(samewise_fuzz_targets PRIVATE -fno-sanitize=fuzzer-no-link)
