find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(dlpack REQUIRED)
find_package(nlohmann_json REQUIRED)
find_path(LIBZIP_INCLUDE_DIR zip.h REQUIRED)
find_library(LIBZIP_LIBRARY zip REQUIRED)
find_path(BOOST_DLL_INCLUDE_DIR boost/dll/shared_library.hpp REQUIRED)

add_library(samewise_boost INTERFACE)
target_include_directories(samewise_boost SYSTEM INTERFACE ${BOOST_DLL_INCLUDE_DIR})
target_compile_definitions(samewise_boost INTERFACE
  BOOST_CONTAINER_USE_STD_EXCEPTIONS BOOST_DLL_USE_STD_FS)

add_library(samewise_headers INTERFACE)
add_library(samewise::headers ALIAS samewise_headers)
target_include_directories(samewise_headers INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)

file(GLOB sources CONFIGURE_DEPENDS src/*/*.cpp)
add_library(samewise_core SHARED ${sources})
add_library(samewise::core ALIAS samewise_core)
target_include_directories(samewise_core PRIVATE src)
target_compile_definitions(samewise_core PRIVATE SAMEWISE_VERSION="${PROJECT_VERSION}")
target_link_libraries(samewise_core
  PUBLIC samewise::headers
  PRIVATE samewise_boost OpenMP::OpenMP_CXX dlpack::dlpack Threads::Threads ${CMAKE_DL_LIBS})
# Like a plugin, core cannot be unloaded once it has run an OpenMP region.
target_link_options(samewise_core PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/samewise.map
  LINKER:--no-undefined LINKER:-z,nodelete)
set_target_properties(samewise_core PROPERTIES
  OUTPUT_NAME samewise
  SOVERSION 1
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/samewise.map)

set_source_files_properties(src/plugins/loader.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_source_files_properties(src/plugins/trial_load.cpp PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON
  COMPILE_DEFINITIONS
    SAMEWISE_SHIPPED_PLUGINS="$<JOIN:$<TARGET_PROPERTY:samewise_backends,PLUGIN_FILES>,/>")

# The module through which core loads libzip; src/files/npz.cpp says why.
file(CONFIGURE OUTPUT zip_module.c CONTENT "typedef int empty;\n")
add_library(samewise_zip MODULE ${CMAKE_CURRENT_BINARY_DIR}/zip_module.c)
target_link_libraries(samewise_zip PRIVATE -Wl,--no-as-needed ${LIBZIP_LIBRARY})
set_target_properties(samewise_zip PROPERTIES OUTPUT_NAME samewise-zip PREFIX "" SUFFIX ""
  LIBRARY_OUTPUT_DIRECTORY ${SAMEWISE_PLUGIN_DIR} EXPORT_COMPILE_COMMANDS OFF)
install(TARGETS samewise_zip DESTINATION ${CMAKE_INSTALL_LIBDIR}/samewise)
add_dependencies(samewise_core samewise_zip)
target_include_directories(samewise_core SYSTEM PRIVATE ${LIBZIP_INCLUDE_DIR})
target_link_libraries(samewise_core PRIVATE nlohmann_json::nlohmann_json)
# Their libraries' headers are heavy, and stay out of the other batches.
file(GLOB tensor_files src/files/*.cpp src/api/files.cpp)
set_source_files_properties(${tensor_files} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

add_executable(samewise_trial_load src/plugins/trial_load_main.c)
target_link_libraries(samewise_trial_load PRIVATE samewise::core)
set_target_properties(samewise_trial_load PROPERTIES
  OUTPUT_NAME samewise-trial-load RUNTIME_OUTPUT_DIRECTORY ${SAMEWISE_PLUGIN_DIR})
add_dependencies(samewise_backends samewise_trial_load)
install(TARGETS samewise_trial_load DESTINATION ${CMAKE_INSTALL_LIBDIR}/samewise)

install(DIRECTORY include/ TYPE INCLUDE)

if(SAMEWISE_TESTS)
  add_subdirectory(tests)
endif()
