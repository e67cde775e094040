# What makes an installed tree a package: exported targets, pkg-config files, bundled libraries.
include(CMakePackageConfigHelpers)

# ./dev names its environment here: that is on no user's machine.
set(SAMEWISE_BUNDLE_FROM "" CACHE PATH
  "A conda environment, with Python, pyelftools and patchelf, whose libraries an installed tree takes along")

set_target_properties(samewise_headers PROPERTIES EXPORT_NAME headers)
set_target_properties(samewise_core PROPERTIES EXPORT_NAME core)
set_target_properties(samewise_cpp PROPERTIES EXPORT_NAME samewise)
set_target_properties(samewise_plugin PROPERTIES EXPORT_NAME plugin)
install(TARGETS samewise_headers samewise_core samewise_cpp samewise_plugin EXPORT samewise
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/licenses/samewise)
add_dependencies(samewise_shipped samewise_core)

function(samewise_install_pkg_config name description flags libraries)
  set(from ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
  cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR BASE_DIRECTORY ${from} OUTPUT_VARIABLE headers)
  configure_file(samewise.pc.in ${name}.pc @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

set(link [[-L${libdir} -Wl,-rpath,${libdir}]])
samewise_install_pkg_config(samewise "Samewise for frontends" -pthread "${link} -lsamewise -pthread")
samewise_install_pkg_config(samewise-plugin "Samewise for backends"
  "-fPIC -fvisibility=hidden -ffp-contract=off" "")

if(SAMEWISE_TOOLS)
  # Shared, so that a user's compiler and C++ runtime may be older than ours. Its interface is C++,
  # which any minor release may change.
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/onnx.map)
  file(CONFIGURE OUTPUT empty.cpp CONTENT "")
  add_library(samewise_onnx_shared SHARED ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)
  target_link_libraries(samewise_onnx_shared
    PUBLIC samewise::samewise PRIVATE $<LINK_LIBRARY:WHOLE_ARCHIVE,samewise_onnx>)
  target_include_directories(samewise_onnx_shared INTERFACE
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/frontends/onnx/include>)
  target_link_options(samewise_onnx_shared PRIVATE
    LINKER:--version-script=${exports} LINKER:--no-undefined)
  set_target_properties(samewise_onnx_shared PROPERTIES
    OUTPUT_NAME samewise-onnx
    EXPORT_NAME onnx
    SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
    EXPORT_COMPILE_COMMANDS OFF
    LINK_DEPENDS ${exports})
  add_dependencies(samewise_shipped samewise_onnx_shared)
  install(TARGETS samewise_onnx_shared EXPORT samewise)
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/frontends/onnx/include/ TYPE INCLUDE)
  samewise_install_pkg_config(samewise-onnx "Samewise's ONNX frontend" -pthread
    "${link} -lsamewise-onnx -lsamewise -pthread")
endif()

# The build tree is a package too, so that a project from `./dev run new` builds.
set(config ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/cmake/samewise)
configure_file(samewise-config.cmake ${config}/samewise-config.cmake COPYONLY)
configure_file(${PROJECT_SOURCE_DIR}/plugins/sdk/plugin.map ${config}/plugin.map COPYONLY)
write_basic_package_version_file(${config}/samewise-config-version.cmake
  COMPATIBILITY SameMajorVersion)
export(EXPORT samewise NAMESPACE samewise:: FILE ${config}/samewise-targets.cmake)
install(EXPORT samewise NAMESPACE samewise:: FILE samewise-targets.cmake
  DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/samewise)
install(FILES ${config}/samewise-config.cmake ${config}/samewise-config-version.cmake
  ${config}/plugin.map DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/samewise)

if(SAMEWISE_BUNDLE_FROM)
  configure_file(bundle.cmake.in bundle.cmake @ONLY)
  install(SCRIPT ${CMAKE_CURRENT_BINARY_DIR}/bundle.cmake)
endif()

set(CPACK_GENERATOR TGZ)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_PACKAGE_FILE_NAME samewise-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
include(CPack)

if(SAMEWISE_BUNDLE_FROM AND NOT SAMEWISE_SANITIZE)
  samewise_add_pytest(package tests)
endif()
