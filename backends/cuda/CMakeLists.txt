find_package(CUDAToolkit QUIET)
if(NOT CUDAToolkit_VERSION_MAJOR EQUAL 13 OR NOT CUDAToolkit_NVCC_EXECUTABLE
   OR NOT TARGET CUDA::cublas OR NOT TARGET CUDA::cudart_static)
  samewise_note("cuda backend: left out, because no CUDA 13 toolkit with cuBLAS was found")
  return()
endif()
find_path(CUDNN_INCLUDE_DIR cudnn_graph.h
  HINTS ${CUDAToolkit_INCLUDE_DIRS} ${CUDNN_ROOT} PATH_SUFFIXES include)
find_library(CUDNN_LIBRARY NAMES libcudnn.so.9
  HINTS ${CUDAToolkit_LIBRARY_DIR} ${CUDNN_ROOT} PATH_SUFFIXES lib)
if(NOT CUDNN_INCLUDE_DIR OR NOT CUDNN_LIBRARY)
  samewise_note("cuda backend: left out, because cuDNN 9 was not found (set CUDNN_ROOT)")
  return()
endif()

# Everything but the platform (see platform.hpp). The real and the simulated plugin share these
# objects. They only plan and enqueue, so they are built for a short compile.
file(GLOB sources CONFIGURE_DEPENDS plugin.cpp device/*.cpp libraries/*.cpp ops/*.cpp plan/*.cpp)
add_library(samewise_cuda_host OBJECT ${sources})
target_include_directories(samewise_cuda_host PUBLIC .)
target_include_directories(samewise_cuda_host SYSTEM PUBLIC
  ${CUDAToolkit_INCLUDE_DIRS} ${CUDNN_INCLUDE_DIR})
target_link_libraries(samewise_cuda_host PUBLIC samewise::plugin)
target_compile_definitions(samewise_cuda_host PRIVATE SAMEWISE_VERSION="${PROJECT_VERSION}")
samewise_compile_quickly(samewise_cuda_host)
set_target_properties(samewise_cuda_host PROPERTIES UNITY_BUILD_BATCH_SIZE 9)

# ResNet-50's architecture with constant weights, in 80 KB. The onnx package ships it.
if(Python_FOUND)
  set(light_resnet50 ${Python_SITELIB}/onnx/backend/test/data/light/light_resnet50.onnx)
endif()
if(NOT EXISTS "${light_resnet50}")
  unset(light_resnet50)
endif()

if(SAMEWISE_SANITIZE)
  samewise_note("cuda backend: only the simulated one, since nvcc's code takes no sanitizer")
else()
  add_subdirectory(real)
  add_subdirectory(hardware)
endif()
if(SAMEWISE_TESTS)
  add_subdirectory(simulator)
  add_subdirectory(tests)
endif()
