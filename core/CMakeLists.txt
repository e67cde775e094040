find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(dlpack REQUIRED)
find_path(BOOST_DLL_INCLUDE_DIR boost/dll/shared_library.hpp REQUIRED)

add_library(samewise_headers INTERFACE)
add_library(samewise::headers ALIAS samewise_headers)
target_include_directories(samewise_headers INTERFACE include)

add_library(samewise_core SHARED
  src/base/error.cpp
)
add_library(samewise::core ALIAS samewise_core)
target_include_directories(samewise_core PRIVATE src)
target_include_directories(samewise_core SYSTEM PRIVATE ${BOOST_DLL_INCLUDE_DIR})
target_compile_definitions(samewise_core PRIVATE
  BOOST_DLL_USE_STD_FS SAMEWISE_VERSION="${PROJECT_VERSION}")
target_link_libraries(samewise_core
  PUBLIC samewise::headers
  PRIVATE OpenMP::OpenMP_CXX dlpack::dlpack Threads::Threads ${CMAKE_DL_LIBS})
# Like a plugin, core cannot be unloaded once it has run an OpenMP region.
target_link_options(samewise_core PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/samewise.map
  LINKER:--no-undefined LINKER:-z,nodelete)
set_target_properties(samewise_core PROPERTIES
  OUTPUT_NAME samewise
  SOVERSION 1
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/samewise.map)

install(TARGETS samewise_core)
install(DIRECTORY include/ TYPE INCLUDE)
