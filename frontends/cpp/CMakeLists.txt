add_library(samewise_cpp INTERFACE)
add_library(samewise::samewise ALIAS samewise_cpp)
set(include_folders ${CMAKE_CURRENT_SOURCE_DIR}/include/ ${CMAKE_CURRENT_BINARY_DIR}/include/)
target_include_directories(samewise_cpp INTERFACE "$<BUILD_INTERFACE:${include_folders}>")
samewise_generate(samewise_cpp cpp ${CMAKE_CURRENT_BINARY_DIR}/include/samewise/cpp/functions.hpp)
target_link_libraries(samewise_cpp INTERFACE samewise::core Threads::Threads)
install(DIRECTORY ${include_folders} TYPE INCLUDE)

samewise_add_tests(cpp
  SOURCES tests/frontend_test.cpp LIBRARIES samewise::samewise NEEDS samewise_backends)

samewise_add_tests(nn
  SOURCES tests/batch_split_test.cpp tests/layers_test.cpp tests/safetensors_test.cpp
    tests/shape_cache_test.cpp tests/trainer_test.cpp
  LIBRARIES samewise::samewise NEEDS samewise_backends)
if(SAMEWISE_TESTS)
  target_include_directories(nn_tests PRIVATE ${PROJECT_SOURCE_DIR}/core/tests)
  if(TARGET samewise_simulated-gpu)
    add_dependencies(nn_tests samewise_simulated-gpu)
    target_compile_definitions(nn_tests PRIVATE
      SIMULATED_GPU="${SAMEWISE_TEST_PLUGIN_DIR}/libsamewise_simulated-gpu.so")
  endif()
  target_sources(threads_tests PRIVATE tests/weights_threads_test.cpp)
endif()

if(SAMEWISE_TESTS AND NOT SAMEWISE_SANITIZE)
  add_executable(copy_safetensors tests/copy_safetensors.cpp)
  target_link_libraries(copy_safetensors PRIVATE samewise::samewise)
  target_compile_options(copy_safetensors PRIVATE -O0)
  # For Python's tests.
  add_executable(array_cases tests/array_cases.cpp)
  target_link_libraries(array_cases PRIVATE samewise::samewise)
  target_compile_options(array_cases PRIVATE -O0)
  samewise_add_pytest(safetensors tests/test_safetensors.py)
endif()
