option(SAMEWISE_PYTHON "Build the Python package" ON)
set(SAMEWISE_PYTHON_DIR ${CMAKE_INSTALL_LIBDIR}/python)

# An interpreter cannot load a module that needs a sanitizer's runtime.
if(NOT SAMEWISE_PYTHON OR SAMEWISE_SANITIZE)
  return()
endif()
find_package(Python 3.11 COMPONENTS Interpreter Development.Module NumPy)
if(Python_FOUND)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
    OUTPUT_VARIABLE nanobind_folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  find_package(nanobind 2.12 CONFIG QUIET HINTS ${nanobind_folder})
endif()
if(NOT nanobind_FOUND)
  samewise_note("Python package: left out; it needs Python's headers, NumPy and nanobind")
  return()
endif()
samewise_note("Python package: for Python ${Python_VERSION}")
find_package(dlpack REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
nanobind_add_module(samewise_python NB_SUPPRESS_WARNINGS NOMINSIZE PROTECT_STACK NB_DOMAIN samewise
  ${sources})
set_target_properties(nanobind-static PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
samewise_compile_quickly(nanobind-static)
samewise_compile_quickly(samewise_python)
target_link_libraries(samewise_python PRIVATE
  samewise::conformance samewise::onnx dlpack::dlpack Python::NumPy)
target_link_options(samewise_python PRIVATE LINKER:--exclude-libs,ALL)
add_dependencies(samewise_python samewise_plugins)
add_dependencies(samewise_shipped samewise_python)

set(package ${PROJECT_BINARY_DIR}/lib/python/samewise)
set_target_properties(samewise_python PROPERTIES
  OUTPUT_NAME _native
  LIBRARY_OUTPUT_DIRECTORY ${package}
  INSTALL_RPATH "$ORIGIN/../..")

# Links, so that an edit needs no build.
file(GLOB scripts CONFIGURE_DEPENDS samewise/*.py samewise/*.pyi samewise/py.typed)
file(GLOB linked ${package}/*.py)
list(REMOVE_ITEM linked ${package}/_functions.py ${package}/nn.py)
file(REMOVE ${linked} ${package}/py.typed)  # Those of a module that is gone would stay.
file(MAKE_DIRECTORY ${package})
foreach(script IN LISTS scripts)
  cmake_path(GET script FILENAME name)
  file(CREATE_LINK ${script} ${package}/${name} SYMBOLIC)
endforeach()
samewise_generate(samewise_python python ${package}/_functions.py)
samewise_generate(samewise_python nn ${package}/nn.py)
install(TARGETS samewise_python DESTINATION ${SAMEWISE_PYTHON_DIR}/samewise)
install(FILES ${scripts} ${package}/_functions.py ${package}/nn.py
  DESTINATION ${SAMEWISE_PYTHON_DIR}/samewise)

file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/samewise/pytorch ${package}/pytorch SYMBOLIC)
install(DIRECTORY samewise/pytorch DESTINATION ${SAMEWISE_PYTHON_DIR}/samewise
  PATTERN __pycache__ EXCLUDE)
# Through these torch.compile finds the backend in an installed tree. The wheel writes its own.
file(CONFIGURE OUTPUT dist-info/METADATA
  CONTENT "Metadata-Version: 2.1\nName: samewise\nVersion: ${PROJECT_VERSION}\n")
file(CONFIGURE OUTPUT dist-info/entry_points.txt
  CONTENT "[torch_dynamo_backends]\nsamewise = samewise.pytorch:backend\n")
install(DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/dist-info/
  DESTINATION ${SAMEWISE_PYTHON_DIR}/samewise-${PROJECT_VERSION}.dist-info)

if(TARGET samewise_cuda_simulator)
  # The simulated GPU again, with calls through which a test plays another library on it.
  add_library(samewise_shared_gpu MODULE tests/shared_gpu.cpp $<TARGET_OBJECTS:samewise_cuda_host>)
  target_link_libraries(samewise_shared_gpu PRIVATE samewise_cuda_simulator)
  set_target_properties(samewise_shared_gpu PROPERTIES
    OUTPUT_NAME samewise_shared-gpu LIBRARY_OUTPUT_DIRECTORY ${SAMEWISE_TEST_PLUGIN_DIR}/python)
endif()
samewise_add_pytest(python tests)
