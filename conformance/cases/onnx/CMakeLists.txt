# The text of the cases, as one source that includes next to nothing: an edit costs a link.
file(GLOB_RECURSE texts CONFIGURE_DEPENDS *.txt)
list(FILTER texts EXCLUDE REGEX /CMakeLists.txt$)
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/embedded_files.cpp)
add_custom_command(OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} "-DTEXTS=${texts}" -DOUTPUT=${embedded}
    -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
  DEPENDS ${texts} embed.cmake
  COMMENT "Embedding the ONNX cases"
  VERBATIM)
add_library(samewise_onnx_cases OBJECT ${embedded})
# The lint reads every compile command, in a build that does not make this source.
set_target_properties(samewise_onnx_cases PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_include_directories(samewise_onnx_cases PRIVATE ${PROJECT_SOURCE_DIR})
target_sources(samewise_conformance PRIVATE $<TARGET_OBJECTS:samewise_onnx_cases>)
