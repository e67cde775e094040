# Copies the command line, two backends, the Python package and every library that they need, but the C library and
# NVIDIA's, into BUILD/cuda-check.
cmake_minimum_required(VERSION 3.25...4.4)
set(CMAKE_MESSAGE_LOG_LEVEL WARNING)

set(bundle ${BUILD}/cuda-check)
set(programs bin/samewise bin/cuda-probe lib/samewise/samewise-worker)
set(plugins lib/samewise/libsamewise_cuda.so lib/samewise/libsamewise_reference.so)
file(GLOB module RELATIVE ${BUILD} ${BUILD}/lib/python/samewise/*.so)
list(APPEND plugins ${module})
list(TRANSFORM programs PREPEND ${BUILD}/ OUTPUT_VARIABLE built_programs)
list(TRANSFORM plugins PREPEND ${BUILD}/ OUTPUT_VARIABLE built_plugins)
file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${built_programs} MODULES ${built_plugins}
  RESOLVED_DEPENDENCIES_VAR libraries
  CONFLICTING_DEPENDENCIES_PREFIX by_two_paths
  PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread)\\.so")
foreach(name IN LISTS by_two_paths_FILENAMES)
  list(GET by_two_paths_${name} 0 library)
  list(APPEND libraries ${library})
endforeach()

# The copy looks for libraries in the bundle alone.
function(carry source place)
  cmake_path(GET place PARENT_PATH folder)
  file(MAKE_DIRECTORY ${bundle}/${folder})
  execute_process(COMMAND ${STRIP} --strip-unneeded -o ${bundle}/${place} ${source}
    COMMAND_ERROR_IS_FATAL ANY)
  if(source MATCHES "(samewise|cuda-probe|_native)[^/]*$")
    file(RELATIVE_PATH way ${bundle}/${folder} ${bundle}/lib)
    file(RPATH_SET FILE ${bundle}/${place} NEW_RPATH "$ORIGIN/${way}")
  endif()
endfunction()

file(REMOVE_RECURSE ${bundle})
foreach(place IN LISTS programs plugins)
  carry(${BUILD}/${place} ${place})
endforeach()
foreach(library IN LISTS libraries)
  cmake_path(GET library FILENAME name)
  carry(${library} lib/${name})
endforeach()
# The build's are links.
file(GLOB modules RELATIVE ${BUILD} ${BUILD}/lib/python/samewise/*.py)
foreach(place IN LISTS modules)
  file(COPY_FILE ${BUILD}/${place} ${bundle}/${place})
endforeach()
file(GLOB scripts ${CMAKE_CURRENT_LIST_DIR}/*.py)
file(COPY ${CMAKE_CURRENT_LIST_DIR}/check ${scripts} DESTINATION ${bundle})
file(COPY_FILE ${MODEL} ${bundle}/resnet50.onnx)
