find_package(fmt REQUIRED)
find_package(ONNX REQUIRED CONFIG)

# The only files that include protobuf.
file(GLOB proto CONFIGURE_DEPENDS src/proto/*.cpp)
add_library(samewise_onnx_proto OBJECT ${proto})
target_include_directories(samewise_onnx_proto PRIVATE include src)
target_link_libraries(samewise_onnx_proto
  PRIVATE samewise::samewise fmt::fmt ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)
samewise_compile_quickly(samewise_onnx_proto)

# The ops. They inline the same C++ frontend, which is then compiled once for each batch of files.
file(GLOB lowerings CONFIGURE_DEPENDS src/import/*.cpp)
add_library(samewise_onnx_lowerings OBJECT ${lowerings})
target_include_directories(samewise_onnx_lowerings PRIVATE include src)
target_link_libraries(samewise_onnx_lowerings PRIVATE samewise::samewise fmt::fmt)
samewise_compile_quickly(samewise_onnx_lowerings)
set_target_properties(samewise_onnx_lowerings PROPERTIES UNITY_BUILD_BATCH_SIZE 8)

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp src/export/*.cpp src/pad/*.cpp src/run/*.cpp
  src/trace/*.cpp)
add_library(samewise_onnx STATIC ${sources})
add_library(samewise::onnx ALIAS samewise_onnx)
target_include_directories(samewise_onnx PUBLIC include PRIVATE src)
target_link_libraries(samewise_onnx
  PUBLIC samewise::samewise
  PRIVATE samewise_onnx_lowerings samewise_onnx_proto fmt::fmt)
samewise_compile_quickly(samewise_onnx)
set_target_properties(samewise_onnx PROPERTIES UNITY_BUILD_BATCH_SIZE 10)
# The installed shared library is linked from these, and its version script picks what it exports.
set_target_properties(samewise_onnx samewise_onnx_lowerings samewise_onnx_proto PROPERTIES
  CXX_VISIBILITY_PRESET default)

if(SAMEWISE_TESTS OR SAMEWISE_SANITIZE MATCHES fuzzer)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c "import importlib.util as u; print(u.find_spec('onnx').origin)"
    OUTPUT_VARIABLE onnx_package OUTPUT_STRIP_TRAILING_WHITESPACE)
  set(onnx_data ${CMAKE_CURRENT_BINARY_DIR}/test_data)
  set(onnx_writer ${CMAKE_CURRENT_SOURCE_DIR}/tests/write_onnx_tests.py)
  add_custom_command(OUTPUT ${onnx_data}.stamp
    COMMAND Python::Interpreter -B ${onnx_writer} ${onnx_data}
    COMMAND ${CMAKE_COMMAND} -E touch ${onnx_data}.stamp
    DEPENDS ${onnx_writer} ${onnx_package}
    COMMENT "Writing the tests of the onnx package")
  # A program that links this finds those tests in the folder ONNX_TEST_DATA.
  add_library(onnx_test_data INTERFACE ${onnx_data}.stamp)
  set_target_properties(onnx_test_data PROPERTIES EXCLUDE_FROM_ALL ON)
  target_compile_definitions(onnx_test_data INTERFACE ONNX_TEST_DATA="${onnx_data}")
endif()

if(SAMEWISE_TESTS)
  samewise_add_tests(onnx
    SOURCES tests/dynamic_test.cpp tests/export_test.cpp tests/files_test.cpp tests/model_test.cpp
      tests/bad_input_test.cpp tests/stateful_test.cpp
    LIBRARIES samewise::onnx
    NEEDS samewise_backends)
  target_compile_definitions(onnx_tests PRIVATE ONNX_DOCS="${PROJECT_SOURCE_DIR}/docs/onnx-ops.md")

  samewise_add_tests(onnx_node
    SOURCES tests/node_data_test.cpp
    LIBRARIES samewise::onnx onnx_test_data
    NEEDS samewise_backends)
  target_compile_definitions(onnx_node_tests PRIVATE
    ONNX_NODE_EXCEPTIONS="${CMAKE_CURRENT_SOURCE_DIR}/tests/node_exceptions.txt"
    $<$<TARGET_EXISTS:samewise_onednn>:HAS_ONEDNN>)
endif()

# tests/test_NAME.py is the test onnx_NAME.
file(GLOB scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} tests/test_*.py)
foreach(script IN LISTS scripts)
  string(REGEX REPLACE "^tests/test_(.*)\\.py$" "onnx_\\1" name ${script})
  samewise_add_pytest(${name} ${script})
endforeach()
