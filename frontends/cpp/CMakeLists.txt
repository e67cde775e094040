add_library(samewise_cpp INTERFACE)
add_library(samewise::samewise ALIAS samewise_cpp)
target_include_directories(samewise_cpp INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(samewise_cpp INTERFACE samewise::core Threads::Threads)
install(DIRECTORY include/ TYPE INCLUDE)

samewise_add_tests(cpp
  SOURCES tests/frontend_test.cpp LIBRARIES samewise::samewise NEEDS samewise_backends)

samewise_add_tests(nn
  SOURCES tests/safetensors_test.cpp LIBRARIES samewise::samewise NEEDS samewise_backends)
if(SAMEWISE_TESTS)
  set_target_properties(nn_tests PROPERTIES UNITY_BUILD ON)
  target_include_directories(nn_tests PRIVATE ${PROJECT_SOURCE_DIR}/core/tests)
endif()

if(SAMEWISE_TESTS AND NOT SAMEWISE_SANITIZE)
  add_executable(copy_safetensors tests/copy_safetensors.cpp)
  target_link_libraries(copy_safetensors PRIVATE samewise::samewise)
  target_compile_options(copy_safetensors PRIVATE -O0)
  samewise_add_pytest(safetensors tests/test_safetensors.py)
endif()
