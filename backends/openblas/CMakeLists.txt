# This folder is also a project of its own, which needs only an installed Samewise.
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  cmake_minimum_required(VERSION 3.25)
  project(samewise_openblas LANGUAGES CXX)
  find_package(samewise REQUIRED)
  set(needed REQUIRED)
else()
  set(needed QUIET)
endif()

if(POLICY CMP0152)
  cmake_policy(SET CMP0152 NEW)  # OpenBLAS's package asks for a real path.
endif()
find_package(OpenMP ${needed} COMPONENTS CXX)
find_package(OpenBLAS ${needed} CONFIG)
if(NOT OpenMP_FOUND OR NOT OpenBLAS_FOUND)
  samewise_note("openblas backend: left out, because OpenBLAS or OpenMP was not found")
  return()
endif()

# OpenBLAS's package gives a target if CMake built it, and else variables.
add_library(samewise_blas INTERFACE)
target_include_directories(samewise_blas SYSTEM INTERFACE ${OpenBLAS_INCLUDE_DIRS})
target_link_libraries(samewise_blas INTERFACE OpenMP::OpenMP_CXX
  "$<IF:$<TARGET_EXISTS:OpenBLAS::OpenBLAS>,OpenBLAS::OpenBLAS,${OpenBLAS_LIBRARIES}>")

samewise_add_plugin(openblas conv.cpp gemm.cpp matmul.cpp plugin.cpp)
target_compile_features(samewise_openblas PRIVATE cxx_std_20)
target_compile_definitions(samewise_openblas PRIVATE SAMEWISE_VERSION="${samewise_VERSION}")
target_link_libraries(samewise_openblas PRIVATE samewise_blas)

if(COMMAND samewise_note)
  samewise_note("openblas backend: OpenBLAS ${OpenBLAS_VERSION}")
  add_subdirectory(tests)
endif()
