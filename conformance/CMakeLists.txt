find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

add_library(samewise_conformance STATIC
  case.cpp
  open_subject.cpp
  report.cpp
  subject.cpp)
add_library(samewise::conformance ALIAS samewise_conformance)
target_include_directories(samewise_conformance PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(samewise_conformance
  PUBLIC samewise::samewise fmt::fmt
  PRIVATE nlohmann_json::nlohmann_json)

# Each of these adds its sources to the library.
foreach(folder workers runners diff mutants)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()
