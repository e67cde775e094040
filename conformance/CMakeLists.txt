find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

add_library(samewise_conformance STATIC)
add_library(samewise::conformance ALIAS samewise_conformance)
target_include_directories(samewise_conformance PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(samewise_conformance
  PUBLIC samewise::samewise samewise::onnx fmt::fmt
  PRIVATE nlohmann_json::nlohmann_json samewise_boost Threads::Threads)
# In a unity build GCC takes each source for a header, in which file-local types would be a risk.
target_compile_options(samewise_conformance PRIVATE
  $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)

# Each folder is compiled as one unit, of every source in it.
set_target_properties(samewise_conformance PROPERTIES UNITY_BUILD_MODE GROUP)
foreach(folder cases cases/onnx ops causes causes/rivals causes/nearby latitude subjects driver diff reports
    conversion conversion/causes conversion/repair conversion/framework)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  list(FILTER sources EXCLUDE REGEX /cases/data.cpp$)
  string(MAKE_C_IDENTIFIER ${folder} group)
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${group})
  target_sources(samewise_conformance PRIVATE ${sources})
endforeach()
add_subdirectory(cases/onnx)
add_subdirectory(subjects/workers)
add_subdirectory(subjects/runners)

# The judge and the making of data take most time to run. The rest is long, and slow to compile.
file(GLOB sources CONFIGURE_DEPENDS judge/*.cpp)
add_library(samewise_judge OBJECT ${sources} cases/data.cpp)
set_target_properties(samewise_judge PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
target_include_directories(samewise_judge PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(samewise_judge PRIVATE samewise::samewise fmt::fmt)
target_sources(samewise_conformance PRIVATE $<TARGET_OBJECTS:samewise_judge>)
if(NOT SAMEWISE_SANITIZE)
  target_compile_options(samewise_conformance PRIVATE -O1)
  target_compile_options(samewise_judge PRIVATE -O2)
endif()
