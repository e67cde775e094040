cmake_minimum_required(VERSION 3.20)
project(samewise_@NAME@ LANGUAGES C)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

# The hint is the Samewise that wrote this project. CMAKE_PREFIX_PATH comes before it.
find_package(samewise REQUIRED HINTS "@PACKAGE_FOLDER@")

# Builds libsamewise_@NAME@.so.
samewise_add_plugin(@NAME@ backend.c)
target_link_libraries(samewise_@NAME@ PRIVATE m)
install(TARGETS samewise_@NAME@ DESTINATION samewise_@IDENTIFIER@)

enable_testing()
add_test(NAME conform COMMAND samewise::cli conform --backends $<TARGET_FILE:samewise_@NAME@>)
