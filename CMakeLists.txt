cmake_minimum_required(VERSION 3.25)
project(samewise VERSION 0.1.0 LANGUAGES C CXX)

option(SAMEWISE_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(SAMEWISE_WERROR "Treat compiler warnings as errors" OFF)
set(SAMEWISE_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize=")

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(Settings)
include(Targets)

add_subdirectory(core)
add_subdirectory(plugins)
add_subdirectory(backends)
add_subdirectory(frontends/cpp)
add_subdirectory(frontends/onnx)
add_subdirectory(conformance)
add_subdirectory(frontends/cli)
add_subdirectory(frontends/python)
add_subdirectory(examples)
add_subdirectory(bench)

samewise_print_summary()
