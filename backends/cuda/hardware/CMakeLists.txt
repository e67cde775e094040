# `./dev build cuda_check` makes the folder cuda-check in the build tree, to carry to a GPU.
if(NOT light_resnet50)
  return()
endif()
add_executable(cuda_probe probe.cpp decoder.cpp)
set_target_properties(cuda_probe PROPERTIES OUTPUT_NAME cuda-probe)
target_include_directories(cuda_probe PRIVATE ..)
target_include_directories(cuda_probe SYSTEM PRIVATE ${CUDNN_INCLUDE_DIR})
target_link_libraries(cuda_probe PRIVATE samewise::onnx samewise::plugin samewise_cuda_real)
samewise_compile_quickly(cuda_probe)

set(command ${CMAKE_COMMAND} -DBUILD=${PROJECT_BINARY_DIR} -DMODEL=${light_resnet50}
  -DCMAKE_OBJDUMP=${CMAKE_OBJDUMP} -DSTRIP=${CMAKE_STRIP}
  -P ${CMAKE_CURRENT_SOURCE_DIR}/bundle.cmake)
add_custom_target(cuda_check COMMAND ${command} COMMENT "Bundling the check for a GPU" VERBATIM)
add_dependencies(cuda_check samewise_programs cuda_probe)
set(make_cuda_bundle ${command} PARENT_SCOPE)
