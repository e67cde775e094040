set(SAMEWISE_CUDA_ARCHITECTURES "80;90;100;120" CACHE STRING
  "GPUs that get machine code. On any other, the driver translates the PTX once.")
samewise_note("cuda backend: CUDA ${CUDAToolkit_VERSION}")

# nvcc is called by hand for two reasons. Enabling the language would add seconds to configuring,
# and CMake would run nvcc's slow front end for each architecture, where one PTX serves them all.
function(compile_kernels name oldest)
  set(code compute_${oldest})
  foreach(architecture IN LISTS SAMEWISE_CUDA_ARCHITECTURES)
    if(NOT architecture LESS oldest)
      string(APPEND code ,sm_${architecture})
    endif()
  endforeach()
  set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}.o)
  add_custom_command(OUTPUT ${object}
    COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -ccbin ${CMAKE_CXX_COMPILER} -std=c++20 -O1
      # A contracted multiply-add would change the bits of exact ops.
      -fmad=false -ftz=false -prec-div=true -prec-sqrt=true -arch=compute_${oldest} -code=${code}
      -Xcompiler=-fPIC,-fvisibility=hidden -Werror=all-warnings --compress-mode=size
      -I${CMAKE_CURRENT_SOURCE_DIR}/.. -I${PROJECT_SOURCE_DIR}/core/include
      # The tests read ptxas's machine code.
      --keep --keep-dir ${CMAKE_CURRENT_BINARY_DIR}
      -MD -MF ${object}.d -c ${CMAKE_CURRENT_SOURCE_DIR}/${name}.cu -o ${object}
    DEPENDS ${name}.cu
    DEPFILE ${object}.d
    COMMENT "Compiling ${name}.cu"
    VERBATIM)
  set(kernels ${kernels} ${object} PARENT_SCOPE)
endfunction()
compile_kernels(general_kernels 75)
compile_kernels(vector_kernels 75)
compile_kernels(decoder_kernels 75)
compile_kernels(tensor_core_kernels 80)

add_library(samewise_cuda_real STATIC libraries.cpp pip_folders.cpp ${kernels})
target_link_libraries(samewise_cuda_real PUBLIC CUDA::cudart_static ${CMAKE_DL_LIBS})
target_include_directories(samewise_cuda_real PRIVATE .. ${PROJECT_SOURCE_DIR}/core/include)
target_include_directories(samewise_cuda_real SYSTEM PRIVATE ${CUDNN_INCLUDE_DIR})
cmake_path(GET CUDNN_LIBRARY PARENT_PATH cudnn_folder)
target_compile_definitions(samewise_cuda_real PRIVATE
  SAMEWISE_CUDNN_FOLDER="${cudnn_folder}" SAMEWISE_CUBLAS_FOLDER="${CUDAToolkit_LIBRARY_DIR}")
samewise_compile_quickly(samewise_cuda_real)

samewise_add_plugin(cuda $<TARGET_OBJECTS:samewise_cuda_host>)
target_link_libraries(samewise_cuda PRIVATE samewise_cuda_real)

# The plugin holds the static CUDA runtime. Its licence lies where the toolkit's installer put it.
file(GLOB licence ${CUDAToolkit_BIN_DIR}/../EULA.txt
  ${CUDAToolkit_BIN_DIR}/../dist-info/nvidia_cuda_runtime-*/licenses/*)
install(FILES ${licence} DESTINATION ${CMAKE_INSTALL_DATADIR}/licenses/samewise/cuda-runtime)
