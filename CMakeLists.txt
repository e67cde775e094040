cmake_minimum_required(VERSION 3.25)
project(samewise VERSION 0.1.0 LANGUAGES C CXX)

include(CMakeDependentOption)
option(SAMEWISE_TOOLS "Build all that needs ONNX: its frontend, the suite, the command, Python" ON)
cmake_dependent_option(SAMEWISE_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL} SAMEWISE_TOOLS OFF)
option(SAMEWISE_WERROR "Treat compiler warnings as errors" OFF)
set(SAMEWISE_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize=")

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(Settings)
include(Targets)

add_subdirectory(core)
add_subdirectory(plugins)
add_subdirectory(backends)
add_subdirectory(frontends/cpp)
if(SAMEWISE_TOOLS)
  add_subdirectory(frontends/onnx)
  add_subdirectory(conformance)
  add_subdirectory(frontends/cli)
  add_subdirectory(frontends/python)
  add_subdirectory(examples)
  add_subdirectory(bench)
  add_subdirectory(fuzz)
endif()
# Last, since it goes over all that the others have installed.
add_subdirectory(package)

samewise_add_pytest(tree tests)

samewise_print_summary()
