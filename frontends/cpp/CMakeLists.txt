add_library(samewise_cpp INTERFACE)
add_library(samewise::samewise ALIAS samewise_cpp)
target_include_directories(samewise_cpp INTERFACE include)
target_link_libraries(samewise_cpp INTERFACE samewise::core Threads::Threads)
install(DIRECTORY include/ TYPE INCLUDE)

samewise_add_tests(cpp
  SOURCES tests/frontend_test.cpp LIBRARIES samewise::samewise NEEDS samewise_backends)
