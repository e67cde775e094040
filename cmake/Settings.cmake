# Compiler settings and output folders for the whole tree.

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_LINK_DEPENDS_NO_SHARED ON)
# Files are compiled in batches, since most of the time goes into the headers that they share.
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 12 CACHE STRING "How many files are compiled as one")

# The build tree has the shape of an installed one, so core finds its plugins in the same way.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(SAMEWISE_PLUGIN_DIR ${PROJECT_BINARY_DIR}/lib/samewise)
set(SAMEWISE_TEST_PLUGIN_DIR ${PROJECT_BINARY_DIR}/test-plugins)

set(CMAKE_INSTALL_LIBDIR lib CACHE PATH "Where libraries are installed")
set(CMAKE_INSTALL_RPATH "$ORIGIN;$ORIGIN/..;$ORIGIN/../${CMAKE_INSTALL_LIBDIR}")
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
# Otherwise CMake pads the path with empty entries, which make the loader search the working folder.
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
include(GNUInstallDirs)

# A contracted multiply-add would change the bits of exact ops.
add_compile_options(
  "$<$<COMPILE_LANGUAGE:C,CXX>:-ffp-contract=off;-Wall;-Wextra;-Wno-missing-field-initializers>")
if(SAMEWISE_WERROR)
  add_compile_options($<$<COMPILE_LANGUAGE:C,CXX>:-Werror>)
endif()
if(SAMEWISE_SANITIZE)
  add_compile_options(-fsanitize=${SAMEWISE_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${SAMEWISE_SANITIZE})
endif()

find_package(Threads REQUIRED)
if(SAMEWISE_TESTS)
  enable_testing()
  find_package(Catch2 3 REQUIRED)
  find_package(Python COMPONENTS Interpreter)
endif()
