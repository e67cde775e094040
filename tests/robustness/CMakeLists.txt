# Tests of the whole stack. docs/robustness.md describes them.
if(NOT SAMEWISE_TESTS)
  return()
endif()
set(core_tests ${PROJECT_SOURCE_DIR}/core/tests)

add_library(samewise_random_graphs STATIC
  properties/random_graph.cpp properties/random_ops.cpp properties/sample_nodes.cpp)
target_link_libraries(samewise_random_graphs PUBLIC samewise::conformance)
target_compile_options(samewise_random_graphs PRIVATE -O0)

samewise_add_tests(property
  SOURCES properties/every_op_test.cpp properties/property_test.cpp properties/harness.cpp
  LIBRARIES samewise_random_graphs
  NEEDS samewise_backends)
target_compile_definitions(property_tests PRIVATE SANITIZERS="${SAMEWISE_SANITIZE}")
samewise_without_fake_stack(property)
foreach(plugin samewise_simulated-gpu samewise_mutants)
  if(TARGET ${plugin})
    add_dependencies(property_tests ${plugin})
  endif()
endforeach()

add_executable(soak soak_main.cpp ${core_tests}/soak.cpp)
target_include_directories(soak PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(soak PRIVATE samewise::samewise samewise::onnx Threads::Threads)
target_compile_options(soak PRIVATE -O0)
set_target_properties(soak PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_dependencies(soak samewise_backends)

# The sanitizers bring their own allocators, and would multiply the large tensors.
if(SAMEWISE_SANITIZE)
  return()
endif()

find_package(dlpack REQUIRED)
samewise_add_tests(faults
  SOURCES faults/api_test.cpp faults/backend_test.cpp faults/heap.cpp faults/plugin_test.cpp
    faults/sweep.cpp ${core_tests}/mock.cpp
  LIBRARIES samewise_random_graphs dlpack::dlpack
  NEEDS samewise_backends)
set_target_properties(faults_tests PROPERTIES ENABLE_EXPORTS ON)
set_source_files_properties(faults/heap.cpp PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS "-O1;-fno-builtin")
# The mock has its names at the top level.
set_source_files_properties(faults/plugin_test.cpp ${core_tests}/mock.cpp PROPERTIES
  UNITY_GROUP mock)
set_source_files_properties(faults/api_test.cpp faults/backend_test.cpp faults/sweep.cpp PROPERTIES
  UNITY_GROUP sweeps)
set_target_properties(faults_tests PROPERTIES UNITY_BUILD_MODE GROUP)
if(TARGET samewise_cuda_simulator)
  target_link_libraries(faults_tests PRIVATE samewise_cuda_host samewise_cuda_simulator)
  target_compile_definitions(faults_tests PRIVATE HAS_SIMULATED_GPU)
endif()
add_test(NAME faults_cold COMMAND faults_tests [cold])

samewise_add_tests(large SOURCES large_test.cpp LIBRARIES samewise::onnx NEEDS samewise_backends)
target_include_directories(large_tests PRIVATE ${PROJECT_SOURCE_DIR})
set_tests_properties(large PROPERTIES DISABLED ON)
