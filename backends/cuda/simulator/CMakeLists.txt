add_library(samewise_cuda_simulator STATIC
  arithmetic.cpp block.cpp cublas.cpp cudnn.cpp cudnn_graph.cpp kernels.cpp machine.cpp runtime.cpp)
target_link_libraries(samewise_cuda_simulator PUBLIC samewise_cuda_host Threads::Threads)
samewise_compile_quickly(samewise_cuda_simulator)
# The files where the time goes. Device memory holds one type after another.
set_source_files_properties(arithmetic.cpp block.cpp kernels.cpp PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS "-O2;-ftree-vectorize;-fno-strict-aliasing")
# With this check on, ASan would map and unmap memory for every fiber.
if(SAMEWISE_SANITIZE AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  target_compile_options(samewise_cuda_simulator PRIVATE --param=asan-use-after-return=0)
endif()

samewise_add_plugin(simulated-gpu TEST_ONLY $<TARGET_OBJECTS:samewise_cuda_host>)
target_link_libraries(samewise_simulated-gpu PRIVATE samewise_cuda_simulator)
