set(SAMEWISE_CUDA_ARCHITECTURES "80;90;100;120" CACHE STRING
  "GPUs that get machine code. On any other, the driver translates the PTX once.")
samewise_note("cuda backend: CUDA ${CUDAToolkit_VERSION}, not yet tried on a GPU")

# nvcc is called by hand for two reasons. Enabling the language would add seconds to configuring,
# and CMake would run nvcc's slow front end for each architecture, where one PTX serves them all.
list(TRANSFORM SAMEWISE_CUDA_ARCHITECTURES PREPEND sm_ OUTPUT_VARIABLE machine_code)
list(JOIN machine_code "," machine_code)
set(kernels ${CMAKE_CURRENT_BINARY_DIR}/kernels.o)
add_custom_command(OUTPUT ${kernels}
  COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -ccbin ${CMAKE_CXX_COMPILER} -std=c++20 -O1
    # A contracted multiply-add would change the bits of exact ops.
    -fmad=false -ftz=false -prec-div=true -prec-sqrt=true
    -arch=compute_75 -code=compute_75,${machine_code}
    -Xcompiler=-fPIC,-fvisibility=hidden -Werror=all-warnings
    -I${CMAKE_CURRENT_SOURCE_DIR}/.. -I${PROJECT_SOURCE_DIR}/core/include
    -MD -MF ${kernels}.d -c ${CMAKE_CURRENT_SOURCE_DIR}/kernels.cu -o ${kernels}
  DEPENDS kernels.cu
  DEPFILE ${kernels}.d
  COMMENT "Compiling the CUDA kernels"
  VERBATIM)

add_library(samewise_cuda_real STATIC libraries.cpp ${kernels})
target_link_libraries(samewise_cuda_real PUBLIC CUDA::cudart_static ${CMAKE_DL_LIBS})
target_include_directories(samewise_cuda_real PRIVATE .. ${PROJECT_SOURCE_DIR}/core/include)
target_include_directories(samewise_cuda_real SYSTEM PRIVATE ${CUDNN_INCLUDE_DIR})
cmake_path(GET CUDNN_LIBRARY PARENT_PATH cudnn_folder)
target_compile_definitions(samewise_cuda_real PRIVATE
  SAMEWISE_CUDNN_FOLDER="${cudnn_folder}" SAMEWISE_CUBLAS_FOLDER="${CUDAToolkit_LIBRARY_DIR}")
samewise_compile_quickly(samewise_cuda_real)

samewise_add_plugin(cuda $<TARGET_OBJECTS:samewise_cuda_host>)
target_link_libraries(samewise_cuda PRIVATE samewise_cuda_real)
