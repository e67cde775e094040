find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(nlohmann_json REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(samewise_cli ${sources})
target_link_libraries(samewise_cli PRIVATE
  samewise::conformance samewise::onnx CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)
target_link_libraries(samewise_cli PRIVATE OpenMP::OpenMP_CXX samewise_boost)
add_dependencies(samewise_cli samewise_plugins)
add_dependencies(samewise_shipped samewise_cli)
install(TARGETS samewise_cli EXPORT samewise)

# Nothing here takes time to run, and much takes time to compile.
target_compile_options(samewise_cli PRIVATE -O0)
set_target_properties(samewise_cli PROPERTIES
  OUTPUT_NAME samewise EXPORT_NAME cli UNITY_BUILD_BATCH_SIZE 16)
set_source_files_properties(main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# But for the loops that measure the machine.
set_source_files_properties(machine.cpp PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS "-O2;-ffp-contract=fast")

samewise_add_pytest(cli tests command)
